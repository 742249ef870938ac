"""Many methods on the same rows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from causalhd.call import Call
from causalhd.catalogue import find_method
from causalhd.design import Design
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.estimators import load_methods
from causalhd.formula.outcomes import each_outcome
from causalhd.multiple import AnyResults, tables_of
from causalhd.parallel import parallel_map, workers
from causalhd.partitions import PARTITIONED, is_partitioned
from causalhd.registry import REGISTRY, check_options
from causalhd.remedies import ending_with_a_call, with_a_call
from causalhd.results.comparison import Comparison
from causalhd.results.outcomes import SeveralOutcomes
from causalhd.results.pooled import PooledResults
from causalhd.studies.designs import Designs, run_on
from causalhd.studies.labels import Methods, labelled

# One or two of each family: the others are close relatives of these, or slow on large data.
_USUAL = (
    "auto",
    "regression",
    "aipw",
    "double_selection",
    "lasso_iv",
    "lasso_aipw",
    "farrell",
    "dml",
    "arb",
    "sparse_sdr",
    "causal_forest",
    "did",
    "hcw",
    "arco",
    "fspda",
    "synth",
    "synthdid",
    "rd",
)


def compare(
    formula: str | Sequence[AnyResults] | Mapping[str, AnyResults],
    data: Any = None,
    methods: Methods | None = None,
    *,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **shared: Any,
) -> Comparison:
    """One table and one plot of many methods. A method that refuses shows its reason, and a call that works.

    Args:
        formula: As in `fit`; or, with no other argument, a list or dict of results.
        data: As in `fit`. Incomplete rows are dropped, or imputed, for every method alike.
        methods: Names, or a dict from labels to arguments of `fit`. By default one or two of each family
            that suits the data, and any that you have registered.
        n_jobs: Workers.
        progress: As in `fit`.
        **shared: Arguments of `fit`. A method's option goes to the methods that have it.
    """
    if not isinstance(formula, str):
        if data is not None or methods is not None or shared:
            raise CausalError("Give compare() either a formula and data, or results alone.")
        return _of_results(formula)
    if is_partitioned(data):
        from causalhd.partitions.fitting import Partitions, collected_if_small  # which imports Dask

        data = collected_if_small(data)
        if is_partitioned(data):
            with workers(n_jobs, progress):
                return _of_partitions(Partitions(data, n_jobs).fit, formula, methods, shared)
    table = tables_of(data)[0]
    texts = Request(formula, keep=shared.get("keep")).texts(table.names)
    outcomes = each_outcome(formula, texts.get("keep"), table.names)
    if len(outcomes) == 1:
        return _of_methods(formula, data, methods, n_jobs, progress, shared)
    each, censored = {}, [own for own in outcomes if own.name.startswith("Surv(")]
    for own in outcomes:
        unused = {"horizon": None, "cause": None} if censored and own not in censored else {}
        each[own.name] = _of_methods(own.formula, data, methods, n_jobs, progress, shared | unused | {"keep": own.keep})
    return Comparison(
        {f"{label}: {name}": result for name, own in each.items() for label, result in own.results.items()},
        {f"{label}: {name}": reason for name, own in each.items() for label, reason in own.refusals.items()},
    )


def _of_methods(
    formula: str,
    data: Any,
    methods: Methods | None,
    n_jobs: int | None,
    progress: bool | None,
    shared: Mapping[str, Any],
) -> Comparison:
    load_methods()
    given = labelled(_candidates(shared) if methods is None else methods, "compare")
    chosen = [find_method(arguments.get("method", label)) for label, arguments in given.items()]
    options = Call.options_among(shared)
    for name, value in options.items():
        owner = next((method for method in chosen if name in method.options), chosen[0])
        with ending_with_a_call({"formula": formula, "method": owner.name, **shared}, data):
            check_options(owner, {name: value})

    with workers(n_jobs, progress):
        designs = Designs(data)
        tasks, refusals, asked = {}, {}, {}  # each by label
        for (label, arguments), method in zip(given.items(), chosen):
            own = {k: v for k, v in shared.items() if k not in options or k in method.options}
            asked[label] = {"formula": formula, "method": label, **own, **arguments}
            try:
                call = Call.of(**asked[label])
            except CausalError as error:
                refusals[label] = error
                continue
            call = replace(call, request=replace(call.request, incomplete_controls=False))
            with ending_with_a_call(asked[label], data):
                tasks[label] = call, designs.position(call)
        built = designs.built
        if methods is None:
            suited = {k: (c, at) for k, (c, at) in tasks.items() if not c.method.obstacle(built[at], c.estimand)}
            tasks, refusals = (suited, {}) if suited else (tasks, refusals)
        needs_data = any(call.trim is not None or not call.is_plain for call, _ in tasks.values())
        tables = designs.tables if needs_data or len(designs.tables) > 1 else []
        outcomes = dict(zip(tasks, parallel_map(_run, [*tasks.values()], built, tables, seconds=1, label="Methods")))
        refusals |= {label: outcome for label, outcome in outcomes.items() if isinstance(outcome, CausalError)}
        reasons = ((label, with_a_call(error, asked[label], data)) for label, error in refusals.items())
        results = {label: outcome for label, outcome in outcomes.items() if not isinstance(outcome, CausalError)}
        if not results:
            raise CausalError(f"Every method refused. {next(reasons)[1]}")
        return Comparison(results, dict(reasons))


def _of_partitions(
    fit: Callable[[Mapping[str, Any]], Any],
    formula: str,
    methods: Methods | None,
    shared: Mapping[str, Any],
) -> Comparison:
    given = labelled(PARTITIONED if methods is None else methods, "compare")
    results, refusals = {}, {}
    chosen = [find_method(arguments.get("method", label)) for label, arguments in given.items()]
    # An option that no method has goes to them all, to be refused.
    owned = Call.options_among(shared).keys() & {name for method in chosen for name in method.options}
    for (label, arguments), method in zip(given.items(), chosen):
        own = {k: v for k, v in shared.items() if k not in owned or k in method.options}
        try:
            results[label] = fit({"formula": formula, "method": label, **own, **arguments})
        except CausalError as error:
            refusals[label] = str(error)
    if not results:
        raise CausalError(f"Every method refused. {next(iter(refusals.values()))}")
    return Comparison(results, refusals)


def _candidates(shared: Mapping[str, Any]) -> list[str]:
    """Panel and cutoff methods if their columns are named, and otherwise the rest."""
    users = [name for name, method in REGISTRY.items() if not method.function.__module__.startswith("causalhd.")]
    usual = [REGISTRY[name] for name in (*_USUAL, *users) if name in REGISTRY]
    special = [m.name for m in usual if not m.unconfounded and m.per_row and m.per_row[0] in shared]
    return special or [method.name for method in usual if method.unconfounded]


def _run(task: tuple[Call, int], designs: list[Design], tables: list[Table]) -> Any:
    call, position = task
    try:
        return run_on(call, replace(designs[position]), tables)  # the copy shares the arrays and has its own caches
    except CausalError as error:
        return error


def _of_results(results: Any) -> Comparison:
    listed = list(results) if isinstance(results, Sequence) else []
    if isinstance(results, Mapping):
        listed = list(results.values())
    if not listed or not all(isinstance(result, AnyResults) for result in listed):
        raise CausalError("compare() takes a formula and data, or a list or dict of results from fit().")
    counts = Counter(result.method for result in listed)
    numbered = [r.method + (f" ({k})" if counts[r.method] > 1 else "") for k, r in enumerate(listed, 1)]
    each: dict[str, Any] = {}
    for label, result in zip(map(str, results) if isinstance(results, Mapping) else numbered, listed):
        one = result.imputations[0] if isinstance(result, PooledResults) else result
        if type(one) is SeveralOutcomes:  # a censored outcome's two effects stay one model
            each |= {f"{label}: {outcome}": result[outcome] for outcome in one.results}
        else:
            each[label] = result
    return Comparison(each, {})
