"""A method's entry in the registry, and whether it suits a design."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_type_hints

from causalhd.design import Design
from causalhd.errors import CausalError, TooLarge, listing
from causalhd.inference import Estimate
from causalhd.registry.vocabulary import AVERAGES, ESTIMANDS, FEATURES, KINDS, NEED_INSTRUMENT, Target
from causalhd.synonyms import estimand_advice, estimand_named

STANDBYS = ("auto", "lasso_aipw", "dml")  # the default, and for what it lacks or refuses, the two most general
_SUPPLIED = ("estimand", "seed")  # `fit` passes these to the methods that name them
_MOST_TRIED = 4  # methods, since each is fitted before it is offered
_PUBLISHED = {"top_up": False, "small_sample": False, "winsorize": False}  # our additions to every paper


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
    implied_by: tuple[str, ...]
    lone_unit_history: int | None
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
        shared: dict[str, Any] = {}
        if "cluster" in self.supports:
            shared["small_sample"] = True
        if "leverage_correction" in self.published:
            shared["leverage_correction"] = True
        if self.selects:
            shared["winsorize"] = True
        if self.unconfounded and set(self.estimands) & set(AVERAGES):
            shared["target"] = "population"
        return shared | {name: default for name, default in self.parameters.items() if name not in _SUPPLIED}

    @property
    def preset(self) -> dict[str, Any]:
        """What `published=True` sets."""
        return {name: value for name, value in (_PUBLISHED | dict(self.published)).items() if name in self.options}

    @cached_property
    def annotations(self) -> dict[str, Any]:
        shared = {"small_sample": bool, "leverage_correction": bool, "winsorize": bool, "target": Target}
        return shared | get_type_hints(self.function)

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
                *by_methods([name for name in STANDBYS if name in others]),
            ) from None

    def require_features(self, used: Iterable[str]) -> None:
        for feature in used:
            if feature not in self.supports:
                others = [method.name for method in REGISTRY.values() if feature in method.supports]
                raise CausalError(
                    f"{self.name} does not take {feature}=. These do: {listing(others, 99)}.", *by_methods(others)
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
                f"{self.name} {obstacle}.{hint}", *_with_a_bar(design), *by_methods(others), {"estimand": None}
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


REGISTRY: dict[str, Method] = {}


def by_methods(methods: Sequence[str]) -> list[dict[str, object]]:
    """As the remedies of a refusal."""
    return [{"method": name} for name in methods[:_MOST_TRIED]]


def _with_a_bar(design: Design) -> list[dict[str, object]]:
    """'y ~ d + x' is how a regression is written, and is likelier to mean 'y ~ d | x' than two treatments."""
    if " + " not in design.treatment.name or design.controls.encoder.terms or design.instrument:
        return []
    return [{"formula": f"{design.outcome} ~ {design.treatment.name.replace(' + ', ' | ', 1)}"}]
