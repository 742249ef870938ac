site_name: causalhd
site_description: Treatment effects with many covariates, behind one formula
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
  figures/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: { show_root_heading: true, show_root_full_path: false, show_source: false, heading_level: 2 }
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: { base_path: [docs, .], check_paths: true }
nav:
  - Start: index.md
  - Guide:
      - choosing.md
      - formulas.md
      - results.md
      - decisions.md
      - tables.md
      - several-outcomes.md
      - survival.md
      - missing.md
      - randomization.md
      - saving.md
      - inputs.md
      - coming-from.md
      - parallel.md
      - adding-a-method.md
  - Tutorials:
      - vignettes/first_steps.md
      - vignettes/regression_table.md
      - vignettes/pension.md
      - vignettes/birthweight.md
      - vignettes/job_training.md
      - vignettes/cohort_to_paper.md
      - vignettes/who_gains_most.md
      - vignettes/targeting_rule.md
      - vignettes/curved_confounding.md
      - vignettes/one_treated_unit.md
      - vignettes/staggered_adoption.md
      - vignettes/discontinuity.md
  - Methods:
      - methods/auto.md
      - methods/linear.md
      - methods/classical.md
      - methods/matching.md
      - methods/selection.md
      - methods/balancing.md
      - methods/sdr.md
      - methods/forests.md
      - methods/panels.md
  - Evidence:
      - coverage.md
      - benchmarks.md
  - Reference:
      - datasets.md
      - reference.md
