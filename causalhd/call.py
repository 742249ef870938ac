"""One call of `fit`: its arguments, the checks before the method, and the run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalhd.catalogue import find_method
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.sizes import require_enough
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing, require_count
from causalhd.overlap import Overlap, check_overlap, require_effective_sizes, rows_to_trim
from causalhd.registry import ARGUMENTS_OF_FIT, Method
from causalhd.results import Results, Run
from causalhd.scores.checks import refuse_reproduced_roles


@dataclass(frozen=True)
class Call:
    """The arguments of one fit, checked as far as they can be without the data."""

    method: Method
    request: Request
    estimand: str | None
    trim: float | None
    published: bool
    seed: int
    chosen: dict[str, Any]
    options: dict[str, Any]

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
        trim: float | None = None,
        published: bool = False,
        seed: int = 0,
        **arguments: Any,
    ) -> "Call":
        method, chosen = find_method(method), cls.options_among(arguments)
        request = Request(formula, **{name: value for name, value in arguments.items() if name not in chosen})
        require_count("seed", seed, 0)
        if not isinstance(published, bool | np.bool_):
            raise CausalError(f"published= must be True or False, not {published!r}.")
        options = method.settings(chosen, published)
        features = ("cluster", "weights", "keep", "absorb", "propensity")
        method.require_features(feature for feature in features if getattr(request, feature) is not None)
        # A lone number, as in folds=5, is an ordinary option.
        per_row = {k: v for k, v in options.items() if k in method.per_row and (isinstance(v, str) or np.ndim(v))}
        request = replace(request, per_row=per_row, incomplete_controls="missing controls" in method.supports)
        estimand = estimand.lower() if isinstance(estimand, str) else estimand
        return cls(method, request, estimand, trim, published, seed, dict(chosen), options)

    def checked(self, design: Design, table: Table | None) -> tuple[Design, str, Overlap | None, list[str]]:
        """The design that the method gets, the estimand, the overlap and notes. `table` is needed only to trim."""
        method, notes, overlap = self.method, list[str](), None
        estimand = method.estimand_for(design, self.estimand)
        has_arms = method.unconfounded and bool(design.assignment.levels)
        if (self.trim is not None or design.propensity is not None) and not (has_arms or not method.unconfounded):
            raise CausalError(f"trim= and propensity= need arms, and {design.assignment.name!r} has none.")
        if design.propensity is not None and design.assignment.kind != "binary":
            raise CausalError(f"propensity= is for two arms, and {design.assignment.name!r} has more.")
        if method.unconfounded:
            require_enough(design)
        if self.trim is not None:
            design, notes = self._trimmed(design, table, estimand)
        if method.unconfounded:
            refuse_reproduced_roles(design)
        if has_arms:
            overlap = check_overlap(design, estimand)
            notes += overlap.notes
        if method.unconfounded and design.p == 0 and not design.absorbed.rank:
            notes.append("There are no controls, so the comparison is unadjusted.")
        return design, estimand, overlap, notes

    def run(self, design: Design, table: Table | None) -> Results:
        method = self.method
        design, estimand, overlap, notes = self.checked(design, table)
        estimate = method.run(design, estimand, self.seed, self.options)
        if overlap is not None and estimand != "coefficient":
            require_effective_sizes(design, design.weights if estimate.weights is None else estimate.weights)
        options, chosen = (
            {k: v for k, v in given.items() if k not in design.per_row} for given in (self.options, self.chosen)
        )
        run = Run(
            self.request.formula,
            method.name,
            method.title,
            estimand,
            self.published,
            options,
            chosen,
            self.seed,
            overlap,
            notes,
        )
        return Results.of(design, estimate, run)

    def _trimmed(self, design: Design, table: Table | None, estimand: str) -> tuple[Design, list[str]]:
        assert self.trim is not None and table is not None
        if not self.method.unconfounded:
            raise CausalError(f"{self.method.name} does not take trim=, which is for methods that adjust for controls.")
        dropped, part = rows_to_trim(design, estimand, self.trim), design.assignment
        counts = np.bincount(part.arm[dropped], minlength=len(part.levels))
        by_arm = listing(f"{count:,} with {part.name} = {level}" for count, level in zip(counts, part.levels))
        found = f"trim={self.trim:g} dropped {dropped.sum():,} of {design.n:,} rows ({by_arm})."
        if (counts == np.bincount(part.arm)).any():
            raise CausalError(f"{found} That empties an arm: use a smaller trim=, or fewer controls.")
        if dropped.any():
            design = build_design(self.request, table, design.rows[dropped])
            require_enough(design, where=" after trimming")
        return design, [found + " The effect is for the population that remains." * bool(dropped.any())]
