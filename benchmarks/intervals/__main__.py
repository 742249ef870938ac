import numpy as np
from joblib import Parallel, delayed

import causalhd as chd
from benchmarks import intervals, tables

SEED = 2027  # for the reported figures; tune on other seeds


def holds(case, draw):
    """NaN for a refusal."""
    data = case.draw(np.random.default_rng([SEED, draw]))
    try:
        lower, upper = case.limits(chd.fit(case.formula, data, n_jobs=1, **case.arguments)).to_numpy().T
    except chd.CausalError:
        return np.nan
    truth = case.truth(data) if callable(case.truth) else case.truth
    return float(((lower <= truth) & (truth <= upper)).all())


def measure(case, arguments):
    found = np.array(Parallel(arguments.jobs)(delayed(holds)(case, draw) for draw in range(case.draws)))
    refused = np.isnan(found)
    return ["" if refused.all() else f"{100 * found[~refused].mean():.1f}", f"{100 * refused.mean():.1f}"]


tables.main(intervals, ["Design", "Coverage (%)", "Refused (%)"], measure, keys=1)
