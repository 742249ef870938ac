"""The decorator that makes a function a method."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from causalhd.errors import CausalError, listing
from causalhd.inference import Estimate
from causalhd.registry.method import REGISTRY, Method
from causalhd.registry.vocabulary import ESTIMANDS, FEATURES, KINDS

F = TypeVar("F", bound=Callable[..., Estimate])


def register(
    name: str,
    *,
    title: str | None = None,
    estimands: Sequence[str] = ("ate",),
    treatments: Sequence[str] = ("binary",),
    supports: Sequence[str] = ("cluster",),
    instrument: Literal["never", "optional", "required"] = "never",
    unconfounded: bool = True,
    selects: bool = False,
    per_row: Sequence[str] = (),
    implied_by: Sequence[str] = (),
    lone_unit_history: int | None = None,
    published: Mapping[str, Any] | None = None,
    use_when: str = "",
    citation: str = "",
) -> Callable[[F], F]:
    """Make `function(design, *, ...) -> Estimate` a method of `fit`.

    Its keyword parameters are its options. It is also given `estimand` and `seed` if it names them.

    Args:
        name: What users pass as `method=`.
        title: The heading of its summary.
        estimands: Those it can estimate.
        treatments: Of "binary", "categorical", "continuous" and "several".
        supports: Of "cluster", "weights", "keep", "absorb", "propensity", "missing controls", "average slope"
            (a continuous treatment has an "ate"), "extrapolation" (arms need not overlap), "sparse"
            (`design.x` need not be an array; see `causalhd.matrices`) and "own overlap check" (it refuses the
            regions that an arm lacks, so it takes `trim="auto"` though it is not `unconfounded`).
        instrument: Whether its formula has a third part.
        unconfounded: It adjusts for the controls, so `fit` checks arm sizes and overlap.
        selects: It chooses among the controls. It then gets them with wild values winsorised and with what nearly
            collinear ones add to each other as further columns, unless the user passes `winsorize=False`.
        per_row: Options that name a column or give a value for each row. They arrive as a Series in the
            design's row order, and "." leaves their columns out.
        implied_by: Options, any of which makes "auto" mean this method.
        lone_unit_history: On a panel with one treated unit, "auto" means this method from so many periods before
            treatment on, unless another asks for more and gets them.
        published: The option values that `published=True` sets.
        use_when: One sentence for `methods()`.
        citation: Its source.
    """
    for kind, given, known in (
        ("estimand", estimands, ESTIMANDS),
        ("treatment", treatments, KINDS),
        ("feature", supports, FEATURES),
    ):
        if unknown := set(given) - set(known):
            raise CausalError(f"There is no {kind} {min(unknown)!r}. Choose from {listing(known, 99)}.")

    def decorate(function: F) -> F:
        if name in REGISTRY and REGISTRY[name].function.__module__ != function.__module__:
            raise CausalError(f"There is already a method {name!r}. Choose another name.")
        REGISTRY[name] = Method(
            name,
            function,
            title or name,
            tuple(estimands),
            tuple(treatments),
            tuple(supports),
            instrument,
            unconfounded,
            selects,
            tuple(per_row),
            tuple(implied_by),
            lone_unit_history,
            dict(published or {}),
            use_when,
            citation,
        )
        return function

    return decorate
