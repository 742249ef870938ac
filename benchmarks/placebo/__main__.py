from joblib import parallel_config

import causalhd as chd
from benchmarks import placebo, tables

SEED = 2027  # for the reported figures; tune on other seeds
DRAWS = 200


def measure(row, arguments):
    data = row.load()
    with parallel_config(backend="loky"):  # small fits are mostly Python, which threads cannot share
        study = chd.placebo_study(
            row.formula, data, placebo.METHODS, replications=DRAWS, seed=SEED, n_jobs=arguments.jobs, **row.options
        )
    suited = study[study.refusals < 1]  # lasso_aipw takes no dose
    shown = {own.Index: f"{100 * own.coverage:.1f}, {own.relative_rmse:.2f}" for own in suited.itertuples()}
    cells = [shown.get(name, "-") for name in placebo.METHODS]
    return [f"{len(data):,}", *cells, f"{100 * suited.refusals.max():.1f}"]


tables.main(placebo, ["Table", "Rows", *(f"`{name}`" for name in placebo.METHODS), "Refused (%)"], measure, keys=1)
