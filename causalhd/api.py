"""`fit`: build the design, check it against the method, run the method, wrap its estimate."""

from collections.abc import Mapping, Sequence
from typing import Any

from causalhd.call import Call
from causalhd.multiple import AnyResults, fit_tables, tables_of
from causalhd.parallel import workers
from causalhd.partitions import is_partitioned
from causalhd.remedies import ending_with_a_call


def fit(
    formula: str,
    data: Any,
    method: str = "auto",
    *,
    estimand: str | None = None,
    cluster: str | Sequence[str] | None = None,
    strata: str | None = None,
    weights: str | None = None,
    keep: str | Sequence[str] | None = None,
    absorb: str | Sequence[str] | None = None,
    treated: object = None,
    trim: float | str | None = None,
    missing: str | None = None,
    horizon: float | None = None,
    cause: object = None,
    propensity: float | str | Mapping[Any, float | str] | None = None,
    published: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> AnyResults:
    """Estimate a treatment effect.

    Args:
        formula: `"y ~ d | x1 + x2"`, with instruments after a second bar. `.` is every column without
            another role. `"y1 + y2 ~ d | x"` has several outcomes, and `"Surv(time, event) ~ d | x"` a censored
            one. A formula is code: never take one from someone you do not trust.
        data: A pandas or polars frame, an Arrow table or a dict of arrays. It is never changed. A list of them
            holds your own imputations, whose fits are pooled. A Dask frame may be larger than memory.
        method: A name from `methods()`. "auto" suits every formula, and finds nonlinear terms itself.
        estimand: "ate", "att", "atc", "overlap", "late", "latt", "qte", "lqte" or "coefficient". By default
            the first of these that the method and the formula allow.
        cluster: The column whose groups were sampled, or assigned, together; or two, as in `"firm + year"`.
        strata: The column within whose groups rows were sampled. Clusters are nested in them. It adjusts for nothing,
            so write blocks that have their own chance of treatment among the controls too.
        weights: The column of sampling weights.
        keep: Controls that are never penalised or dropped, as in `"x1 + C(year)"`.
        absorb: Fixed effects, as in `"firm + year"`.
        treated: The level of the treatment that counts as treated.
        trim: "auto" leaves out the regions of the controls that an arm lacks. A number also drops the rows whose
            propensity is that close to 0 or 1 (for the ATT, to 1).
        missing: "impute" imputes the controls 20 times, and "indicator" fills them in and marks the gaps; both keep
            the rows that lack the outcome. Or "drop" or "raise". By default incomplete rows are dropped unless they
            are the majority.
        horizon: For a censored outcome, the time up to which the arms are compared.
        cause: The code of the event to study, if there are several kinds. The others compete with it.
        propensity: A known probability of assignment: a number, a column, or a dict of those by arm.
        published: Use the paper's settings, where the defaults depart from them for better coverage.
        seed: For folds and subsamples.
        n_jobs: Workers; by default all cores when the job is large enough to gain. It never changes the answer.
        progress: Show a progress bar; by default after two seconds in a terminal or notebook.
        **options: The method's own; `methods(name)` describes them.

    Returns:
        `Results`, with `params`, `bse`, `conf_int()` and `summary()`. Those four are also in the `SeveralOutcomes`
        of several outcomes, the `SurvivalResults` of a censored one, and the `PooledResults` of imputations.

    Raises:
        CausalError: Whenever the answer could not be trusted. The message names the cause and a remedy.

    Examples:
        >>> import causalhd as chd
        >>> data = chd.datasets.load("nhefs")
        >>> result = chd.fit("wt82_71 ~ qsmk | sex + race + age + smokeintensity + wt71", data, "aipw")
        >>> print(f"Quitting adds {result.params['qsmk']:.1f} kg.")
        Quitting adds 3.3 kg.
    """
    arguments: dict[str, Any] = {
        "formula": formula,
        "method": method,
        "estimand": estimand,
        "cluster": cluster,
        "strata": strata,
        "weights": weights,
        "keep": keep,
        "absorb": absorb,
        "treated": treated,
        "trim": trim,
        "missing": missing,
        "horizon": horizon,
        "cause": cause,
        "propensity": propensity,
        "published": published,
        "seed": seed,
        **options,
    }
    if is_partitioned(data):
        from causalhd.partitions.fitting import Partitions, collected_if_small  # which imports Dask

        with workers(n_jobs, progress):
            data = collected_if_small(data)
            if is_partitioned(data):
                return Partitions(data, n_jobs).fit(arguments)
    with workers(n_jobs, progress), ending_with_a_call(arguments, data):
        return fit_tables(Call.of(**arguments), tables_of(data))
