from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.intervals import Case

DRAWS = 400  # each grows six trees, or runs two searches
FORMULA = "y ~ d | x1 + x2 + x3 + x4"
EFFECTS = {
    "no effect": lambda x: 0 * x.x1,
    "a weak slope": lambda x: x.x1 / 10,
    "a slope": lambda x: x.x1 / 2,
    "a corner": lambda x: 1.5 * ((x.x1 > 0) & (x.x2 > -0.5)) - 0.5,
}
CURVES = {  # the outcome's mean given the dose and the controls
    "a line": lambda d, x: d + x.x1 + x.x2,
    "a wave": lambda d, x: np.sin(2 * d) + x.x1 + x.x2,
    "a slope that varies": lambda d, x: d * (1 + x.x1) - d**2 / 2 + x.x1 * x.x2 + np.abs(x.x3),
}
DOSES = {
    "": lambda x, noise: x.x1 / 2 + noise,
    ", curved confounding": lambda x, noise: (x.x1 + x.x1 * x.x2 + np.abs(x.x3)) / 3 + noise,
    ", skewed dose": lambda x, noise: np.exp((x.x1 / 2 + noise) / 2),
}


def controls(rows, rng):
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=["x1", "x2", "x3", "x4"])


POPULATION = controls(50_000, np.random.default_rng(0))


def arms(effect, rows, clusters, rng):
    data = controls(rows, rng).assign(c=np.arange(rows) % (clusters or rows))
    shared = rng.normal(size=(2, rows))[:, data.c] / 2
    data["d"] = 1 * (rng.random(rows) < expit(data.x2 / 2 + shared[0]))
    return data.assign(y=data.x2 + data.d * EFFECTS[effect](data) + shared[1] + rng.normal(size=rows))


def policy_errors(effect, result):
    """The interval for the gain over treating no one, less the true gain of the rule that is printed."""
    policy = result.policy()
    return policy.value.conf_int().iloc[:1] - np.mean(policy.predict(POPULATION) * EFFECTS[effect](POPULATION))


def doses(curve, dose, rows, clusters, rng):
    data = controls(rows, rng).assign(c=np.arange(rows) % (clusters or rows))
    noise = (rng.normal(size=(2, rows))[:, data.c] + 2 * rng.normal(size=(2, rows))) / np.sqrt(5)
    data["d"] = DOSES[dose](data, noise[0])
    return data.assign(y=CURVES[curve](data.d, data) + noise[1])


def band_errors(curve, result):
    """The band less the true curve."""
    band = result.dose_response().conf_int(joint=True)
    return band.sub([CURVES[curve](dose, POPULATION).mean() for dose in band.index], axis=0)


def case(name, draw, rows, clusters, limits):
    size, arguments = (f" in {clusters} clusters", {"cluster": "c"}) if clusters else ("", {})
    return Case(f"{name}, {rows:,} rows{size}", partial(draw, rows, clusters), FORMULA, 0, arguments, limits, DRAWS)


ROWS = [
    *(
        case(f"policy's gain, {effect}", partial(arms, effect), rows, clusters, partial(policy_errors, effect))
        for effect, rows, clusters in [*((effect, 1000, 0) for effect in EFFECTS), ("a slope", 1000, 40)]
    ),
    *(
        case(f"dose band, {curve}{dose}", partial(doses, curve, dose), rows, clusters, partial(band_errors, curve))
        for curve, dose, rows, clusters in (
            ("a line", "", 300, 0),
            ("a line", "", 1000, 40),
            ("a wave", "", 1000, 0),
            ("a wave", ", skewed dose", 1000, 0),
            ("a slope that varies", ", curved confounding", 1000, 0),
        )
    ),
]
