from functools import partial

import numpy as np

from benchmarks.intervals import Case


def paired_clusters(rng):
    c = np.repeat(np.arange(40), rng.integers(10, 80, 40))
    d = (np.arange(40) % 2) ^ np.repeat(rng.integers(0, 2, 20), 2)
    return {"c": c, "pair": c // 2, "d": d[c], "y": rng.normal(size=40)[c] + rng.normal(size=len(c))}


def random_walks(treated, rng):
    unit, period = np.divmod(np.arange(400), 10)
    y = rng.normal(size=(40, 10)).cumsum(axis=1).ravel()
    return {"u": unit, "t": period, "d": (unit < treated) & (period >= 5), "y": y}


def cluster_trial(clusters, rng):
    c = np.repeat(np.arange(clusters), rng.integers(20, 100, clusters))
    x = rng.normal(size=len(c))
    return {"c": c, "d": c % 2, "x": x, "y": x + rng.normal(size=clusters)[c] + rng.normal(size=len(c))}


def spending(treated, share_positive, spread, times, rng):
    """Lognormal with mean 1 among the untreated."""
    d = np.arange(1000) < treated
    y = (rng.random(1000) < share_positive) * rng.lognormal(-(spread**2) / 2, spread, 1000) / share_positive
    return {"d": d, "x": rng.normal(size=1000), "y": y * np.where(d, times, 1)}


def events(rows, risks, rng):
    d = np.repeat([0, 1], rows)
    return {"d": d, "x": rng.normal(size=len(d)), "y": rng.random(len(d)) < np.array(risks)[d]}


def ratio(result):
    return result.ratio().conf_int()


AIPW = {"method": "lasso_aipw"}
KEPT = {"method": "double_selection", "cluster": "c", "keep": "C(pair)"}
PANEL = {"absorb": "u + t", "cluster": "u"}
SKEWED = {"98% zeros": (100, 0.02, 1), "lognormal": (50, 1, 1.5)}
RARE = {"30 and 1.5": ((3000, 3000), (0.01, 0.0005)), "19 and 2 in a small arm": ((1900, 100), (0.01, 0.02))}

ROWS = [
    Case("20 pairs of clusters, absorbed", paired_clusters, "y ~ d", 0, {"cluster": "c", "absorb": "pair"}),
    Case("20 pairs of clusters, kept", paired_clusters, "y ~ d", 0, KEPT),
    *(Case(f"{k} of 40 units treated, absorbed", partial(random_walks, k), "y ~ d", 0, PANEL) for k in (1, 2, 3, 5)),
    *(Case(f"a trial in {k} clusters", partial(cluster_trial, k), "y ~ d | x", 0, {"cluster": "c"}) for k in (4, 8)),
    *(
        Case(f"{name}, {own[0]} treated, {effect}", partial(spending, *own, times), "y ~ d | x", times - 1, AIPW)
        for name, own in SKEWED.items()
        for effect, times in (("no effect", 1), ("doubled", 2), ("quadrupled", 4))
    ),
    *(
        case
        for name, (rows, (low, high)) in RARE.items()
        for draw in [partial(events, rows, (low, high))]
        for case in (
            Case(f"events expected: {name}; difference", draw, "y ~ d | x", high - low, AIPW),
            Case(f"events expected: {name}; ratio", draw, "y ~ d | x", high / low, AIPW, ratio),
        )
    ),
]
