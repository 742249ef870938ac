import numpy as np

import causalhd as chd
from benchmarks import accuracy, tables


def judged(answer, data, truth):
    """Against the mean of the treated rows' true effects, and against each row's."""
    (estimate, low, high), att = answer.att, truth[data.d == 1].mean()
    rows, lows, highs = np.full((3, 1), np.nan) if answer.rows is None else answer.rows.T
    pointwise = np.nan if answer.rows is None else np.mean((lows <= truth) & (truth <= highs))
    pehe = np.sqrt(np.mean((rows - truth) ** 2))
    return (estimate - att) ** 2, low <= att <= high, high - low, pehe, pointwise, np.mean(highs - lows), answer.seconds


def measure(entry, arguments):
    method = accuracy.ENTRANTS[entry.method]
    if entry.method.startswith("`"):  # compile outside the timing
        method(chd.datasets.simulate("corners", 300, 5))
    samples = map(entry.draw, range(entry.draws))
    scores = np.mean([judged(method(data), data, truth) for data, truth in samples], axis=0)
    square, covered, length, pehe, pointwise, row_length, seconds = scores
    rows = ["-"] * 3 if np.isnan(pehe) else [f"{pehe:.2f}", f"{100 * pointwise:.0f}", f"{row_length:.2f}"]
    return [str(entry.draws), f"{square**0.5:.3f}", f"{100 * covered:.0f}", f"{length:.2f}", *rows, f"{seconds:.1f}"]


HEADER = ["Benchmark", "Method", "Samples", "ATT RMSE", "Coverage (%)", "Length"]
tables.main(accuracy, [*HEADER, "PEHE", "Pointwise coverage (%)", "Pointwise length", "CPU (s)"], measure)
