"""The forests of Athey, Tibshirani and Wager (2019). They differ only in their labels and their solve."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.sizes import require_enough
from causalhd.design.table import Table
from causalhd.errors import MISTYPED_OPTION, CausalError, closest, listing, nearest, require_between, require_count
from causalhd.forest.forest import Forest
from causalhd.forest.grow import Training
from causalhd.forest.local import LocalFit
from causalhd.forest.moments import SmoothMoment, weighted_quantiles
from causalhd.forest.relabel import LinearMoment, QuantileClasses, Rule
from causalhd.forest.settings import Settings
from causalhd.forest.tuning import tuned
from causalhd.generalized.fitted import FittedForest
from causalhd.generalized.refusals import refusing_with_a_call
from causalhd.parallel import workers

_SHARED = {
    "cluster": None,
    "weights": None,
    "keep": None,
    "missing": None,
    "published": False,
    "seed": 0,
    "n_jobs": None,
    "progress": None,
}


@refusing_with_a_call
def regression_forest(formula: str, data: Any, *, tune: bool = False, **options: Any) -> FittedForest:
    """The mean of the outcome given the covariates.

    Args:
        formula: `"y ~ x1 + x2"`, or `"y ~ ."`. Covariates may have missing values.
        data: As in `fit`.
        tune: Choose the tree settings that were left at their defaults by out-of-bag error.
        **options: `cluster`, `weights`, `keep`, `missing`, `published`, `seed`, `n_jobs` and `progress` as in
            `fit`; and the tree settings of `causal_forest`: `num_trees`, `sample_fraction`, `mtry`,
            `min_node_size`, `honesty`, `honesty_fraction`, `prune`, `alpha`, `imbalance_penalty`, `group_size`
            and `screen`.
    """
    with _prepared(formula, data, options) as job:
        mean, training = float(job.design.y.mean()), job.training
        y = job.design.y - mean
        moment = LinearMoment.mean(y[:, None], training.weights)
        if tune:
            job.settings = tuned(training, moment, None, y, np.ones((len(y), 1)), job.settings, (job.seed, 1))
        return job.fitted("Regression forest", moment, [job.design.outcome], offset=mean)


@refusing_with_a_call
def quantile_forest(
    formula: str, data: Any, *, quantiles: Sequence[float] = (0.1, 0.5, 0.9), **options: Any
) -> FittedForest:
    """Quantiles of the outcome given the covariates. Its cuts seek changes in spread as well as in level.

    Args:
        formula: As in `regression_forest`.
        data: As in `fit`.
        quantiles: The levels.
        **options: As in `regression_forest`.
    """
    labels = np.ravel(quantiles).tolist()
    for level in labels or [None]:
        require_between("quantiles", level, 0, 1)
    with _prepared(formula, data, {"group_size": 1} | options, by_outcome=True) as job:
        y, levels = job.design.y, np.array(labels)
        rule = QuantileClasses(y, job.training.weights, levels)
        return job.fitted("Quantile forest", rule, labels, partial(weighted_quantiles, y, levels))


@refusing_with_a_call
def moment_forest(
    formula: str,
    data: Any,
    *,
    b: Any = None,
    a: Any = None,
    psi: Callable[[Array, Array], Any] | None = None,
    jacobian: Callable[[Array, Array], Any] | None = None,
    start: Any = None,
    target: int | Sequence[int] | None = None,
    **options: Any,
) -> FittedForest:
    """The k parameters theta(x) that solve E[psi(theta) | x] = 0.

    Give a linear condition, psi = b - a theta, as arrays: it runs compiled and has intervals. Give any other
    as a function, which is called at every node and is therefore slow.

    Args:
        formula: `"y ~ x1 + x2"`. The left side is the condition's outcome; rows that lack it are left out.
        data: As in `fit`.
        b: An array of n x k, for the n rows of `data`.
        a: An array of n x k x k.
        psi: A function of theta and some positions in `data`, which returns k values for each position.
        jacobian: Its derivatives likewise, k x k for each position. By default central differences.
        start: A first guess at theta, for `psi`.
        target: The positions in theta that the cuts are chosen for, and that are predicted; by default all.
        **options: As in `regression_forest`.
    """
    given = [
        name for name, value in dict(b=b, a=a, psi=psi, start=start, jacobian=jacobian).items() if value is not None
    ]
    if given not in (["b", "a"], ["psi", "start"], ["psi", "start", "jacobian"]):
        raise CausalError(f"Give b= and a=, or psi= and start=; not {listing(given) or 'nothing'}.")
    with _prepared(formula, data, options) as job:
        design, weights = job.design, job.training.weights
        if psi is None:
            b, a = _on_rows(design, "b", b, 2), _on_rows(design, "a", a, 3)
            if a.shape[1:] != b.shape[1:] * 2:
                raise CausalError(f"b= has {b.shape[1]} equations, so a= must be n x {b.shape[1]} x {b.shape[1]}.")
            targets = _targets(target, b.shape[1])
            return job.fitted("Moment forest", LinearMoment.of(b, a, weights, targets), targets.tolist())
        if not callable(psi) or not (jacobian is None or callable(jacobian)):
            raise CausalError("psi= and jacobian= are functions of theta and some row positions.")
        start = _numbers("start", start).ravel()
        moment = SmoothMoment(psi, jacobian, start, _targets(target, len(start)), design.rows, weights)
        return job.fitted("Moment forest", moment, moment.targets.tolist(), moment.solve)


@dataclass
class _Job:
    design: Design
    training: Training
    settings: Settings
    seed: int
    n_jobs: int | None
    progress: bool | None

    def fitted(
        self,
        title: str,
        rule: Rule,
        labels: list[Any],
        solve: Callable[[Any], Array] | None = None,
        offset: float = 0.0,
    ) -> FittedForest:
        forest = Forest.grow(self.training, rule, self.settings, (self.seed, 0))
        solver = LocalFit(forest, rule) if isinstance(rule, LinearMoment) else solve
        assert solver is not None
        return FittedForest(title, self.design, forest, labels, solver, self.n_jobs, self.progress, offset)


@contextmanager
def _prepared(formula: str, data: Any, options: Mapping[str, Any], by_outcome: bool = False) -> Iterator[_Job]:
    known = [*_SHARED, *(field.name for field in fields(Settings))]
    if unknown := options.keys() - known:
        name = min(unknown)
        raise CausalError(
            f"There is no option {name!r}.{nearest(name, known)} They are: {listing(known, 99)}.",
            *({name: None, meant: options[name]} for meant in closest(name, known, MISTYPED_OPTION)),
            {name: None},
        )
    shared: dict[str, Any] = _SHARED | dict(options)
    require_count("seed", shared["seed"], 0)
    preset: dict[str, Any] = {"screen": 0} if shared["published"] else {}
    settings = Settings(**preset | {name: value for name, value in options.items() if name not in _SHARED})
    roles = {name: shared[name] for name in ("cluster", "weights", "keep", "missing")}
    with workers(shared["n_jobs"], shared["progress"]):
        design = build_design(
            Request(formula, **roles, incomplete_controls=True, causal=False, by_outcome=by_outcome), Table(data)
        )
        require_enough(design)
        if design.p == 0:
            raise CausalError("A forest needs a covariate that varies, as in 'y ~ x1 + x2'.")
        yield _Job(design, Training.of_design(design), settings, shared["seed"], shared["n_jobs"], shared["progress"])


def _numbers(option: str, given: Any) -> Array:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise CausalError(f"{option}= must be an array of numbers.") from None


def _on_rows(design: Design, option: str, given: Any, dimensions: int) -> Array:
    """One equation may come as a vector."""
    values = _numbers(option, given)
    if values.ndim not in (1, dimensions) or len(values) != len(design.index):
        raise CausalError(
            f"{option}= must have {dimensions} dimensions and {len(design.index):,} rows, not {values.shape}."
        )
    values = values[design.rows]
    if not np.isfinite(values).all():
        raise CausalError(f"{option}= has missing or infinite values. Correct them, or drop those rows.")
    return values.reshape(values.shape + (1,) * (dimensions - values.ndim))


def _targets(target: Any, size: int) -> Array:
    targets = np.arange(size) if target is None else np.ravel(target)
    if targets.dtype.kind != "i" or not set(targets.tolist()) <= set(range(size)):
        raise CausalError(
            f"target= must be positions in theta, from 0 to {size - 1}, not {target!r}.", {"target": None}
        )
    return targets
