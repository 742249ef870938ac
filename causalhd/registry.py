"""What each method declares about itself. Refusals, help and the contract tests all read it."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from causalhd.design import Design
from causalhd.errors import MISTYPED_OPTION, CausalError, TooLarge, as_a_switch, closest, listing, nearest
from causalhd.inference import Estimate
from causalhd.inference.final import inferred
from causalhd.learners.prepared import prepared
from causalhd.overlap import propensities
from causalhd.scores.propensity import Arms
from causalhd.scores.sample_target import explained_by_arm
from causalhd.synonyms import argument_named, estimand_advice, estimand_named

F = TypeVar("F", bound=Callable[..., Estimate])
Target = Literal["population", "sample"]

ESTIMANDS = {
    "ate": "the average effect in the whole population",
    "att": "the average effect on the treated",
    "atc": "the average effect on the untreated",
    "overlap": "the average effect, weighted towards rows that could be in either arm",
    "late": "the average effect on compliers, whose treatment the instrument changes",
    "latt": "the average effect on treated compliers",
    "qte": "the difference between the quantiles of the treated and untreated outcomes",
    "lqte": "the difference between those quantiles among compliers",
    "coefficient": "taken to be constant; if it varies, this is not the ATE but an average that counts most the "
    "rows whose treatment the controls predict least",
}
AVERAGES = ("ate", "att", "atc", "overlap", "late", "latt")  # means over rows, so they have a `Target`
NEED_INSTRUMENT = ("late", "latt", "lqte")
KINDS = {
    "binary": "a binary treatment",
    "categorical": "several arms",
    "continuous": "a continuous treatment",
    "several": "several treatments",
}
FEATURES = (
    *("cluster", "weights", "keep", "absorb", "propensity"),
    *("missing controls", "average slope", "extrapolation", "sparse"),
)
SUPPLIED = ("estimand", "seed")  # `fit` passes these to the methods that name them
_MOST_TRIED = 4  # methods, since each is fitted before it is offered
_STANDBYS = ("auto", "lasso_aipw", "dml")  # the default, and for what it lacks or refuses, the two most general
_PUBLISHED = {"top_up": False, "small_sample": False, "winsorize": False}


@dataclass(frozen=True, eq=False)
class Method:
    """A registry entry; `register` explains the fields."""

    name: str
    function: Callable[..., Estimate]
    title: str
    estimands: tuple[str, ...]
    treatments: tuple[str, ...]
    supports: tuple[str, ...]
    instrument: Literal["never", "optional", "required"]
    unconfounded: bool
    selects: bool
    per_row: tuple[str, ...]
    published: Mapping[str, Any] = field(repr=False)
    use_when: str
    citation: str

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The function's parameters after the design, with their defaults."""
        return {name: p.default for name, p in list(inspect.signature(self.function).parameters.items())[1:]}

    @cached_property
    def options(self) -> dict[str, Any]:
        """What users may set, with the defaults. `small_sample` belongs to every method that takes clusters."""
        shared: dict[str, Any] = {"small_sample": True} if "cluster" in self.supports else {}
        shared |= {"leverage_correction": True} if "leverage_correction" in self.published else {}
        shared |= {"winsorize": True} if self.selects else {}
        shared |= {"target": "population"} if self.unconfounded and set(self.estimands) & set(AVERAGES) else {}
        return shared | {name: default for name, default in self.parameters.items() if name not in SUPPLIED}

    @property
    def preset(self) -> dict[str, Any]:
        """What `published=True` sets."""
        return {name: value for name, value in (_PUBLISHED | dict(self.published)).items() if name in self.options}

    @cached_property
    def _hints(self) -> dict[str, Any]:
        shared = {"small_sample": bool, "leverage_correction": bool, "winsorize": bool, "target": Target}
        return shared | get_type_hints(self.function)

    def check_options(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            if name not in self.options:
                raise self._no_option(name, value)
            _check_choice(name, value, self._hints.get(name))

    def _no_option(self, name: str, value: object) -> CausalError:
        others = [method.name for method in REGISTRY.values() if name in method.options]
        remedies: list[dict[str, object]]
        if name == "target" and not self.unconfounded:  # another method would rest on another assumption
            hint, remedies = " Its interval has no part for how effects differ between rows.", [{name: None}]
        elif name == "target":
            hint, remedies = " It estimates a coefficient, not an average effect.", [{"method": "auto"}, {name: None}]
        elif others:
            likeliest = sorted(others, key=lambda other: other != "dml")  # folds and learners are its habits
            hint, remedies = f" It belongs to {listing(others)}.", [*_instead(likeliest), {name: None}]
        else:
            ours = argument_named(name)
            meant = [ours] if ours else closest(name, [*self.options, *ARGUMENTS_OF_FIT], MISTYPED_OPTION)
            hint, remedies = nearest(name, meant, 0), [{name: None, other: value} for other in meant]
            remedies = remedies or [{name: None}]
        return CausalError(
            f"{self.name} has no option {name!r}.{hint} Its options are: {listing(self.options, 99) or 'none'}.",
            *remedies,
        )

    def settings(self, options: Mapping[str, Any], published: bool) -> dict[str, Any]:
        """The options to run with. An explicit one overrides the published value."""
        self.check_options(options)
        for name, default in self.options.items():
            if default is inspect.Parameter.empty and options.get(name) is None:
                raise CausalError(f"{self.name} needs {name}=. See methods({self.name!r}).")
        return (self.preset if published else {}) | dict(options)

    def run(self, design: Design, estimand: str, seed: int, options: Mapping[str, Any]) -> Estimate:
        design = self._for_target(design, estimand, options)
        if winsorized := self.selects and "winsorize" not in self.parameters and options.get("winsorize", True):
            design = prepared(design)
        small_sample = corrects_small_samples(options)
        design = design.correcting(
            small_sample=small_sample, leverage_correction=options.get("leverage_correction", small_sample)
        )
        offered = dict(options) | design.per_row | {"estimand": estimand, "seed": seed}
        try:
            estimate = self.function(design, **{k: v for k, v in offered.items() if k in self.parameters})
        except CausalError as error:
            error.last_resorts = self._last_resorts(str(error), options)
            raise
        if not isinstance(estimate, Estimate):
            raise CausalError(f"The method {self.name} must return an Estimate, not {type(estimate).__name__}.")
        if estimate.influence is not None and len(estimate.influence) != design.n:
            raise CausalError(f"The method {self.name} must return an influence value for each of {design.n} rows.")
        if design.sampling.in_sample and "target" not in self.parameters:
            estimate = _with_explained_part(estimate, design, estimand)
        estimate = inferred(estimate, design, unconfounded=self.unconfounded)
        if "target" in self.options and estimand in AVERAGES:
            target = "sample" if design.sampling.in_sample else "population"
            estimate = replace(estimate, facts={"Target": target} | estimate.facts)
        return estimate.described(winsorized=True) if winsorized else estimate

    def _for_target(self, design: Design, estimand: str, options: Mapping[str, Any]) -> Design:
        """A method that runs another hands its target on with the design."""
        if options.get("target") != "sample" or design.sampling.in_sample:
            return design
        if estimand not in AVERAGES:
            averages = [name for name in self.estimands_for(design) if name in AVERAGES]
            raise CausalError(
                f"target='sample' is for an average of the rows' effects, which the estimand {estimand!r} is not.",
                *({"estimand": name} for name in averages[:1]),
                {"target": None},
            )
        return replace(design, sampling=replace(design.sampling, in_sample=True))

    def _last_resorts(self, message: str, options: Mapping[str, Any]) -> tuple[Mapping[str, object], ...]:
        """For the method's own refusal: without each option that it names, with no options, then by other methods."""
        if not self.unconfounded:
            return ()  # its options define the comparison, and another method would rest on another assumption
        named: list[Mapping[str, object]] = [
            {name: None} for name in dict.fromkeys(re.findall(r"(\w+)=", message)) if name in options
        ]
        plain: dict[str, object] = dict.fromkeys([*options, "published"])
        others = [plain | {"method": name} for name in _STANDBYS if name != self.name]
        return (*named, *([plain] if options else []), *others)

    def readable(self, design: Design) -> Design:
        """The design, made dense unless the method reads sparse ones."""
        if "sparse" in self.supports:
            return design
        try:
            return design.dense()
        except TooLarge as error:
            others = [method.name for method in REGISTRY.values() if "sparse" in method.supports]
            raise TooLarge(
                f"{self.name} needs every cell of the controls, which are mostly zeros. {error} "
                f"These methods read only the other cells: {listing(others, 99)}.",
                *_instead([name for name in _STANDBYS if name in others]),
            ) from None

    def require_features(self, used: Iterable[str]) -> None:
        for feature in used:
            if feature not in self.supports:
                others = [method.name for method in REGISTRY.values() if feature in method.supports]
                raise CausalError(
                    f"{self.name} does not take {feature}=. These do: {listing(others, 99)}.", *_instead(others)
                )

    def estimand_for(self, design: Design, estimand: str | None) -> str:
        """The estimand asked for, or the default for this design; a refusal names methods that would work."""
        estimand = estimand and estimand_named(estimand)
        if estimand is not None and str(estimand) not in ESTIMANDS:
            # Estimands that differ in one letter differ in meaning, so none is guessed from the spelling.
            advice = estimand_advice(estimand) or f"Choose from {listing(ESTIMANDS, 99)}."
            raise CausalError(f"There is no estimand {estimand!r}. {advice}", {"estimand": None})
        if obstacle := self.obstacle(design, estimand):
            others = [method.name for method in REGISTRY.values() if method.serves_instead(self, design, estimand)]
            hint = f" These would work: {listing(others, 99)}." if others else ""
            raise CausalError(
                f"{self.name} {obstacle}.{hint}", *_with_a_bar(design), *_instead(others), {"estimand": None}
            )
        estimand = estimand or self.estimands_for(design)[0]
        part = design.treatment
        unoriented = part.treated is None and part.levels and (estimand != "atc" or part.kind == "binary")
        if (estimand in ("att", "atc", "latt") and unoriented) and self.unconfounded:
            raise CausalError(
                f"The {estimand.upper()} depends on which level of {part.name!r} is the treated one. "
                f"Name it, as in treated={part.levels[-1]!r}.",
                {"treated": part.levels[-1]},
            )
        return estimand

    def serves_instead(self, other: "Method", design: Design, estimand: str | None) -> bool:
        used = (set(design.sources) & set(FEATURES)) | ({"absorb"} if design.absorbed.rank else set())
        if not used <= set(self.supports):
            return False
        return (self.unconfounded or not other.unconfounded) and not self.obstacle(design, estimand)

    def estimands_for(self, design: Design) -> list[str]:
        """Those that this design allows, the default first."""
        kind, instrument = design.treatment.kind, design.instrument
        if not self.unconfounded:
            return list(self.estimands)
        if instrument is not None:
            allowed = [*NEED_INSTRUMENT] if kind == instrument.kind == "binary" else []
        elif kind == "binary":
            allowed = ["ate", "att", "atc", "overlap", "qte"]
        else:
            allowed = ["ate", "att"] if kind == "categorical" and not design.absorbed.rank else []
        sloped = kind == "continuous" and instrument is None and "average slope" in self.supports
        allowed += ["coefficient", "ate", "overlap"] if sloped else ["coefficient"]
        return [name for name in allowed if name in self.estimands]

    def obstacle(self, design: Design, estimand: str | None) -> str | None:
        """Why the method cannot estimate this on the design, if it cannot."""
        kind = design.treatment.kind
        if kind not in self.treatments:
            arms = f" (write C({design.treatment.name}) for arms)" if kind == "continuous" else ""
            wanted = " or ".join(KINDS[name] for name in self.treatments)
            return f"takes {wanted}, and {design.treatment.name!r} is {KINDS[kind]}{arms}"
        if design.instrument is None and self.instrument == "required":
            return "needs an instrument, as in 'y ~ d | x | z'"
        if design.instrument is not None and self.instrument == "never":
            return "takes no instrument"
        if design.instrument is not None and len(design.treatment.labels) > 1 and self.instrument == "optional":
            return (
                "takes one treatment, of two arms or continuous, with instruments; move exogenous ones to the controls"
            )
        possible = self.estimands_for(design)
        if not possible:
            return "needs a binary treatment and one binary instrument"
        if estimand is not None and estimand not in possible:
            return f"does not estimate the {estimand!r} for this formula, only: {listing(possible)}"
        return None


ARGUMENTS_OF_FIT = (
    "estimand",
    "cluster",
    "strata",
    "weights",
    "keep",
    "absorb",
    "treated",
    "trim",
    "missing",
    "horizon",
    "cause",
    "propensity",
    "published",
    "seed",
)
REGISTRY: dict[str, Method] = {}


def corrects_small_samples(options: Mapping[str, Any]) -> bool:
    return options.get("small_sample") in (True, None)


def _with_explained_part(estimate: Estimate, design: Design, estimand: str) -> Estimate:
    """A score that does not say what the controls explain gets a model of that."""
    if estimate.influence is not None and (estimate.explained is not None or estimate.between is not None):
        return estimate
    is_plain = estimate.influence is not None and estimate.covariance is None
    of_arms = design.treatment.levels and not design.instrument and len(estimate.params) == len(design.treatment.labels)
    if is_plain and of_arms:
        chance = propensities(design)[:, 1] if estimand == "overlap" else None
        return explained_by_arm(design, Arms.of(design, estimand), chance, estimate)
    raise CausalError(
        "target='sample' needs a score for each row and a model of each arm, which this fit lacks. Where the "
        "population's effect has an interval, it holds the sample's too.",
        {"estimator": None, "published": None},
        {"augment": None, "published": None},
        {"target": None},
    )


def _instead(methods: Sequence[str]) -> list[dict[str, object]]:
    return [{"method": name} for name in methods[:_MOST_TRIED]]


def _with_a_bar(design: Design) -> list[dict[str, object]]:
    """'y ~ d + x' is how a regression is written, and is likelier to mean 'y ~ d | x' than two treatments."""
    if " + " not in design.treatment.name or design.controls.encoder.terms or design.instrument:
        return []
    return [{"formula": f"{design.outcome} ~ {design.treatment.name.replace(' + ', ' | ', 1)}"}]


def _check_choice(name: str, value: object, hint: Any) -> None:
    """Enforce the annotations that list every allowed value: `bool`, `Literal` and None."""
    choices: list[object] = []
    for part in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
        if part is bool or part is type(None):
            choices += [True, False] if part is bool else [None]
        elif get_origin(part) is Literal:
            choices += get_args(part)
        else:
            return
    if not (value is None or np.isscalar(value)) or value not in choices:
        meant = closest(value, [choice for choice in choices if isinstance(choice, str)])
        raise CausalError(
            f"{name}= must be one of {listing(map(repr, choices), 99)}, not {value!r}.{nearest(value, meant, 0)}",
            *({name: choice} for choice in meant),
            *as_a_switch(name, value),
        )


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
            (a continuous treatment has an "ate"), "extrapolation" (arms need not overlap) and "sparse"
            (`design.x` need not be an array; see `causalhd.matrices`).
        instrument: Whether its formula has a third part.
        unconfounded: It adjusts for the controls, so `fit` checks arm sizes and overlap.
        selects: It chooses among the controls. It then gets them with wild values winsorised and with what nearly
            collinear ones add to each other as further columns, unless the user passes `winsorize=False`.
        per_row: Options that name a column or give a value for each row. They arrive as a Series in the
            design's row order, and "." leaves their columns out.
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
            dict(published or {}),
            use_when,
            citation,
        )
        return function

    return decorate
