import math

from joblib import parallel_config

import causalhd as chd
from benchmarks import coverage, tables

SEED = 2027  # for the reported figures; tune on other seeds
measured = {}


def measure(cell, arguments):
    """Cells with the same samples run together, and share their lassos."""
    if cell.key not in measured:
        together = [c for c in arguments.rows if (c.setting, c.draws) == (cell.setting, cell.draws)]
        calls = {c.method: c.arguments for c in together}
        with parallel_config(backend="loky"):  # small fits are mostly Python, which threads cannot share
            table = chd.monte_carlo(cell.setting.draw, calls, replications=cell.draws, seed=SEED, n_jobs=arguments.jobs)
        measured.update({c.key: table.loc[c.method] for c in together})
    row = measured.pop(cell.key)
    numbers = [f"{row.bias / row.sd:+.2f}", f"{row.rmse:.3f}", f"{row.length:.3f}", f"{100 * row.refusals:.1f}"]
    return [f"{cell.draws:,}", f"{100 * row.coverage:.1f}{verdict(row, cell.draws)}", *numbers]


def verdict(row, draws):
    """Outside 93-97% by more than two Monte Carlo errors."""
    answered = max(draws * (1 - row.refusals), 1)
    low, high = (edge + side * 2 * math.sqrt(edge * (1 - edge) / answered) for edge, side in ((0.93, -1), (0.97, 1)))
    return " **short**" if row.coverage < low else " **long**" if row.coverage > high else ""


HEADER = ["Design", "Method", "Draws", "Coverage (%)", "Bias / sd", "RMSE", "Length", "Refused (%)"]
tables.main(coverage, HEADER, measure)
