"""One call of `fit`: its arguments, the checks before the method, and the run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from causalhd.catalogue import find_method, implied_method, lone_unit_method
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.rows import KEEPING, KEEPING_ROWS
from causalhd.design.sizes import require_enough
from causalhd.design.table import Table
from causalhd.errors import CausalError, as_a_switch, require_count
from causalhd.inference.final import pointing_to_one_unit
from causalhd.learners.prepared import preparation_notes
from causalhd.overlap import Overlap, check_overlap, require_effective_sizes
from causalhd.overlap.strata import strata_notes
from causalhd.overlap.trimming import Trimming
from causalhd.registry import ARGUMENTS_OF_FIT, OPTIONAL_ARGUMENTS, Method, run_method, settings
from causalhd.results import Results, Run
from causalhd.results.families import results_of
from causalhd.scores.checks import NoCounterparts, refuse_reproduced_roles

T = TypeVar("T")


def _dropped_for_gaps(design: Design) -> bool:
    """Whether some rows were dropped that lacked a control or the outcome."""
    if design.n == len(design.index) or design.missing is not None:
        return False
    required = {name for term in design.controls.encoder.terms for factor in term for name in factor.required}
    return not {design.outcome, *required}.isdisjoint(design.missing_counts or ())


@dataclass(frozen=True)
class Call:
    """The arguments of one fit, checked as far as they can be without the data."""

    method: Method
    request: Request
    estimand: str | None
    trim: float | str | None
    published: bool
    seed: int
    chosen: dict[str, Any]
    options: dict[str, Any]
    implied: bool  # `auto` chose the method
    horizon: float | None = None
    cause: object = None
    asked: Request | None = None  # the user's own, if `request` has been rewritten

    @staticmethod
    def options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Those that belong to a method and not to `fit`."""
        return {name: value for name, value in arguments.items() if name not in (*ARGUMENTS_OF_FIT, "method")}

    @classmethod
    def of(
        cls,
        formula: str,
        method: Any,
        *,
        estimand: str | None = None,
        trim: float | str | None = None,
        published: bool = False,
        seed: int = 0,
        horizon: float | None = None,
        cause: object = None,
        **arguments: Any,
    ) -> "Call":
        chosen = cls.options_among(arguments)
        implied = implied_method(chosen) if isinstance(method, str) and method == "auto" else None
        method = implied or find_method(method)
        request = Request(formula, **{name: value for name, value in arguments.items() if name not in chosen})
        require_count("seed", seed, 0)
        if not isinstance(published, bool | np.bool_):
            raise CausalError(
                f"published= must be True or False, not {published!r}.", *as_a_switch("published", published)
            )
        options = settings(method, chosen, published)
        method.require_features(name for name in OPTIONAL_ARGUMENTS if getattr(request, name) is not None)
        # A lone number, as in folds=5, is an ordinary option.
        per_row = {k: v for k, v in options.items() if k in method.per_row and (isinstance(v, str) or np.ndim(v))}
        request = replace(request, per_row=per_row, incomplete_controls="missing controls" in method.supports)
        estimand = estimand.lower() if isinstance(estimand, str) else estimand
        return cls(
            method, request, estimand, trim, published, seed, dict(chosen), options, implied is not None, horizon, cause
        )

    @property
    def is_plain(self) -> bool:
        """Whether its outcome and controls are taken as they stand, so that `run` needs only their design."""
        is_censored = self.horizon is not None or self.cause is not None or "Surv" in str(self.request.formula)
        return not is_censored and self.request.missing not in KEEPING

    @property
    def shared_arguments(self) -> dict[str, Any]:
        """Those of `fit` that a suggested call keeps under any method, so not `published`."""
        asked = self.asked or self.request
        given = {name: getattr(asked, name, getattr(self, name, None)) for name in ARGUMENTS_OF_FIT}
        return given | {"published": None}

    def check(self, design: Design, table: Table | None) -> None:
        """Make every refusal that can be made without running the method."""
        self.avoiding_holes(self.checked, design, table)

    def run(self, design: Design, table: Table | None) -> Results:
        """`table` is needed only to trim."""
        call = self._resolved(design)
        return call.avoiding_holes(call.fitted, design, table)

    def _resolved(self, design: Design) -> "Call":
        """With `auto`, a panel in which one unit is treated needs a method for that."""
        if not self.implied or "unit" not in design.per_row or design.treatment.kind != "binary":
            return self
        if design.per_row["unit"][design.d == 1].nunique() > 1:
            return self
        history = design.per_row["time"].nunique() - np.count_nonzero(design.d)
        method = lone_unit_method(max(history, 0))  # repeated rows, which the method refuses, could make it negative
        if "weights" in design.sources:
            raise CausalError("With one treated unit, the methods take no weights.", {"weights": None})
        return replace(self, method=method, options=settings(method, self.chosen, self.published))

    def avoiding_holes(self, step: Callable[[Design, Trimming], T], design: Design, table: Table | None) -> T:
        """Take the step on the rows that `trim=` leaves."""
        trimming, design = Trimming(), self.method.readable(design)
        if self.trim is None:
            return step(design, trimming)
        assert table is not None
        estimand = self.method.estimand_for(design, self.estimand)
        if self.trim != "auto":
            if not (self.method.unconfounded and design.assignment.levels):
                raise CausalError(
                    "A number for trim= bounds the propensity of an arm, and this fit has none.",
                    {"trim": "auto"},
                    {"trim": None},
                )
            trimming = trimming.by_propensity(design, estimand, self.trim)
        elif not (self.method.unconfounded or "own overlap check" in self.method.supports):
            raise CausalError(
                f"{self.method.name} does not compare arms on the controls, so it has no trim=.", {"trim": None}
            )
        while True:
            try:
                left = build_design(self.request, table, trimming.rows) if len(trimming.rows) else design
                return step(self.method.readable(left), trimming)
            except NoCounterparts as hole:
                trimming = trimming.without(hole, design)
            except CausalError as error:
                error.last_resorts += ({"trim": "auto"}, {"trim": None})  # too few rows may be left
                raise

    def checked(self, design: Design, trimming: Trimming) -> tuple[str, Overlap | None]:
        method = self.method
        estimand = method.estimand_for(design, self.estimand)
        if not design.sampling.is_simple and not (method.unconfounded and "cluster" in method.supports):
            raise CausalError(
                f"{method.name} has a variance of its own, which takes neither strata nor two-way clusters.",
                {"strata": None},
                {"cluster": design.sources.get("cluster", "").split(" + ")[0] or None},
            )
        if not method.unconfounded:
            return estimand, None
        require_enough(design, where=" after trimming" if len(trimming.rows) else "")
        refuse_reproduced_roles(design)
        sloped, extrapolates = "average slope" in method.supports, "extrapolation" in method.supports
        return estimand, check_overlap(design, estimand, average_slope=sloped, extrapolates=extrapolates)

    def fitted(self, design: Design, trimming: Trimming) -> Results:
        method, asked = self.method, self.asked or self.request
        estimand, overlap = self.checked(design, trimming)
        with pointing_to_one_unit(design):
            estimate = run_method(method, design, estimand, self.seed, self.options)
        if overlap is not None and estimand != "coefficient":
            require_effective_sizes(design, design.weights if estimate.weights is None else estimate.weights)
        notes = [*trimming.notes(design, asked=self.trim is not None), *(overlap.notes if overlap else [])]
        if self.implied:
            notes.append(f"The method {method.name} was chosen, from the columns that the call names.")
        if method.unconfounded:
            notes += preparation_notes(design, was_prepared=estimate.details.get("winsorized", False))
            notes += strata_notes(design)
            if asked.missing is None and _dropped_for_gaps(design):
                notes.insert(0, f"Dropping rows biases the effect if gaps go with the outcome. {KEEPING_ROWS}")
            if design.p == 0 and not design.absorbed.rank and design.treatment.kind != "several":
                notes.append("There are no controls, so the comparison is unadjusted.")
        run = Run(
            asked.formula,
            method.name,
            method.title,
            estimand,
            self.published,
            {name: value for name, value in self.options.items() if name not in design.per_row},
            {name: value for name, value in self.chosen.items() if name not in design.per_row},
            self.seed,
            overlap,
            notes,
            arguments=self.shared_arguments,
            trimmed=len(trimming.rows) > 0,
        )
        return results_of(method, design, estimate, run)
