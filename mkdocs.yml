site_name: causalhd
site_description: Treatment effects with many covariates, behind one formula
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
  figures/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_labels: false
            separate_signature: true
            members_order: source
            docstring_section_style: list
            # Private names, and what only the package's own tables call.
            filters: ["!^_", "!^(of|block|band|weak_notes|estimand_shown|has_weights|unit_scores|refit)$"]
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: { base_path: [docs, .], check_paths: true }
nav:
  - Start: index.md
  - Learn:
      - vignettes/first_steps.md
      - choosing.md
      - formulas.md
      - results.md
      - inputs.md
      - tables.md
      - coming-from.md
  - Go further:
      - several-outcomes.md
      - missing.md
      - survival.md
      - decisions.md
      - randomization.md
      - saving.md
      - sparse.md
      - parallel.md
      - dask.md
  - Worked examples:
      - vignettes/regression_table.md
      - vignettes/cohort_to_paper.md
      - vignettes/pension.md
      - vignettes/birthweight.md
      - vignettes/job_training.md
      - vignettes/curved_confounding.md
      - vignettes/who_gains_most.md
      - vignettes/targeting_rule.md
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
  - Mathematics:
      - mathematics/overlap.md
      - mathematics/controls.md
      - mathematics/top-up.md
      - mathematics/intervals.md
  - Evidence:
      - coverage.md
      - benchmarks.md
  - Reference:
      - reference.md
      - options.md
      - verbs.md
      - datasets.md
  - Contribute:
      - architecture.md
      - adding-a-method.md
