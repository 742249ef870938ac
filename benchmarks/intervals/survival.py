"""Censored outcomes. x1 moves the treatment, the event and censoring; x2 the last two; eight more are noise."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.intervals import Case

HORIZON, NOISE = 2, 8
NODES, MASS = np.polynomial.hermite_e.hermegauss(60)
MASS = MASS / MASS.sum()
SLOPES = np.array([0.6, 0.5])  # of the log hazard


@dataclass(frozen=True)
class Cohort:
    """Exponential times. With a `step`, they are rounded up to its multiples; a `frailty` is shared by clusters."""

    rows: int = 1000
    rate: float = 0.35
    competing: float = 0.0
    step: float = 0.0
    frailty: float = 0.0
    odds: float = 0.0  # log odds of treatment where x1 = 0

    def __call__(self, rng):
        x, cluster = rng.normal(size=(self.rows, 2 + NOISE)), np.arange(self.rows) // 25
        d = rng.random(self.rows) < expit(0.6 * x[:, 0] + self.odds)
        if self.frailty:  # whole clusters are treated
            d = (rng.random(self.rows) < 0.5)[cluster]
        index = x[:, :2] @ SLOPES + self.frailty * rng.normal(size=self.rows)[cluster]
        leaving = 0.3 * np.exp(0.4 * x[:, 0] + 0.5 * x[:, 1] + 0.3 * d)
        rates = [self._rate(index, d), np.full(self.rows, self.competing + 1e-9), leaving]
        times = rng.exponential(size=(3, self.rows)) / rates
        times = np.ceil(times / self.step) * self.step if self.step else times
        data = {"time": times.min(axis=0), "status": (times.argmin(axis=0) + 1) % 3, "d": d}
        return data | {f"x{j + 1}": column for j, column in enumerate(x.T)} | ({"id": cluster} if self.frailty else {})

    def _rate(self, index, d):
        return self.rate * np.exp(index - 0.4 * d)

    def risk(self, times):
        """Arms x times."""
        rate = self._rate(NODES * np.hypot(np.linalg.norm(SLOPES), self.frailty), np.array([[0], [1]]))[..., None]
        return MASS @ (rate / (rate + self.competing) * -np.expm1(-(rate + self.competing) * np.asarray(times)))

    @property
    def truth(self):
        step = self.step or HORIZON / 2000
        times = np.arange(0 if self.step else step / 2, HORIZON - 1e-9, step)
        lost, risk = self.risk(times).sum(axis=1) * step, self.risk([HORIZON])[:, 0]
        return {"rmst": lost[0] - lost[1], "risk": risk[1] - risk[0]}


def hazard_ratio(cohort):
    """Where the Cox score of two equal arms is zero, each being censored as it is on average."""
    edges = np.linspace(0, HORIZON, 401)
    middle, failing = (edges[1:] + edges[:-1]) / 2, np.diff(cohort.risk(edges), axis=1)
    x1, x2 = (own.ravel() for own in np.meshgrid(NODES, NODES))
    mass, followed = np.outer(MASS, MASS).ravel(), []
    for d in (0, 1):
        leaving, share = 0.3 * np.exp(0.4 * x1 + 0.5 * x2 + 0.3 * d), mass * expit((2 * d - 1) * 0.6 * x1)
        left = np.exp(-np.outer(middle, leaving + cohort._rate(SLOPES @ [x1, x2], d))) * share
        followed.append(np.exp(-np.cumsum(left @ leaving / left.sum(axis=1)) * edges[1]))
    at_risk, failing = (1 - cohort.risk(middle)) * followed, failing * followed
    return brentq(lambda r: failing[1].sum() - failing.sum(axis=0) @ (1 / (1 + at_risk[0] / (r * at_risk[1]))), 0.1, 10)


def case(name, cohort, effect, method="auto", draws=600, **arguments):
    arguments |= {"method": method, "horizon": HORIZON}
    return Case(
        f"{name}, {effect}, `{method}`",
        cohort,
        FORMULA,
        cohort.truth[effect],
        arguments,
        lambda result: result.conf_int().loc[[effect]],
        draws,
    )


FORMULA, TIMES = "Surv(time, status) ~ d | .", [0.25, 0.5, 1, 1.5, HORIZON]
PLAIN = {"method": "lasso_aipw", "horizon": HORIZON}

ROWS = [
    case("informative censoring", Cohort(), "rmst"),
    case("informative censoring", Cohort(), "risk"),
    case("informative censoring", Cohort(), "risk", "double_selection"),
    case("informative censoring, 300 rows", Cohort(300), "risk", "lasso_aipw"),
    case("competing events", Cohort(competing=0.25), "rmst", "lasso_aipw", cause=1),
    case("competing events", Cohort(competing=0.25), "risk", "lasso_aipw", cause=1),
    case("four tied times", Cohort(step=0.5), "rmst", "lasso_aipw"),
    case("four tied times", Cohort(step=0.5), "risk", "lasso_aipw"),
    case("40 treated or untreated clusters", Cohort(frailty=0.5), "rmst", "lasso_aipw", cluster="id"),
    case("40 treated or untreated clusters", Cohort(frailty=0.5), "risk", "lasso_aipw", cluster="id"),
    case("about 25 events", Cohort(rate=0.017), "risk", "lasso_aipw"),
    case("a small arm with about 3 events", Cohort(rate=0.025, odds=-2.2), "rmst", "lasso_aipw"),
    case("a small arm with about 3 events", Cohort(rate=0.025, odds=-2.2), "risk", "lasso_aipw"),
    Case(
        "band for both curves at five times, `lasso_aipw`",
        Cohort(),
        FORMULA,
        tuple(1 - Cohort().risk(TIMES).ravel()),
        PLAIN,
        lambda result: result.survival_curves(TIMES).conf_int(joint=True),
        600,
    ),
    Case(
        "hazard ratio, `lasso_aipw`",
        Cohort(),
        FORMULA,
        hazard_ratio(Cohort()),
        PLAIN,
        lambda result: result.ratio("hazard").conf_int(),
        600,
    ),
]
