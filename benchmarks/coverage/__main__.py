from joblib import parallel_config

import causalhd as chd
from benchmarks import coverage, tables

SEED = 2027  # for the reported figures; tune on other seeds


def measure(cell, arguments):
    with parallel_config(backend="loky"):  # small fits are mostly Python, which threads cannot share
        table = chd.monte_carlo(
            cell.design, {cell.method: cell.arguments}, replications=cell.draws, seed=SEED, n_jobs=arguments.jobs
        )
    row = table.iloc[0]
    numbers = [f"{row.bias:+.3f}", f"{row.rmse:.3f}", f"{row.length:.3f}"]
    return [f"{cell.draws:,}", f"{100 * row.coverage:.1f}", *numbers, f"{100 * row.refusals:.1f}"]


tables.main(coverage, ["Method", "Design", "Draws", "Coverage (%)", "Bias", "RMSE", "Length", "Refused (%)"], measure)
