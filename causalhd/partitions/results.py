"""The result of a fit of partitions. It holds totals over all the rows, and no row."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from causalhd.design import Design
from causalhd.design.design import Absorbed
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.results import Results, Run
from causalhd.results.effects import Effects
from causalhd.results.families.auto import AutoResults
from causalhd.results.families.linear import LinearResults
from causalhd.results.fitted import Fitted
from causalhd.results.ratios import ratio_labels, ratios
from causalhd.results.suggestions import written_call


class PartitionedResults(Results):
    """Estimates, tests, tables, `arm_means` and `ratio`. The verbs that need rows refuse."""

    def __init__(self, sample: Design, estimate: Estimate, run: Run, rows: int) -> None:
        super().__init__(_without_rows(sample), estimate, run)
        self.nobs = rows

    def ratio(self, kind: str = "risk") -> Effects:
        """The "risk" or "odds" ratio of each arm's mean to the reference arm's."""
        return ratios(self.arm_means(), kind, ratio_labels(self.design), self.details["outcome_is_0_or_1"], None)

    def plot_kinds(self) -> list[str]:
        return ["effects"]

    def _facts(self) -> dict[str, str]:
        facts = super()._facts()
        last = {name: facts.pop(name) for name in ("Controls", "Selected controls", "Terms found") if name in facts}
        return facts | last

    def _error_kind(self) -> str:
        kind = self.details["errors"]
        return kind if np.isinf(self.df_resid) else f"{kind}, {round(self.df_resid, 1):,g} df"

    def _needs_rows(self, verb: str) -> NoReturn:
        run = self.run
        given = {"formula": run.formula, "method": run.method, **(run.arguments or {}), **run.chosen}
        raise CausalError(
            f"{verb} needs the rows, and a fit of a large Dask frame keeps none. Fit as many as fit in memory, such "
            f"as data.sample(frac=0.1).compute(), and ask that result. With them all: {in_memory(given)}"
        )


def in_memory(arguments: dict[str, Any]) -> str:
    """The call of `fit` on the collected rows."""
    start = f"chd.fit({arguments['formula']!r}, data"
    call = written_call({name: value for name, value in arguments.items() if value is not None})
    return f"{start}.compute(){call.removeprefix(start)}"


def _without_rows(design: Design) -> Design:
    """Its names and columns alone, so that nothing can be answered from the sample."""
    none = np.empty(0)
    return replace(
        design,
        y=none,
        x=np.empty((0, design.p)),
        treatment=replace(design.treatment, columns=design.treatment.columns[:0].copy()),
        sampling=Sampling(none),
        absorbed=Absorbed(),
        variables={},
        rows=np.empty(0, np.intp),
        index=design.index[:0],
        notes=(),
        recorded=None,
        missing_counts=None,
    )


def _refusing(name: str, is_property: bool) -> Callable[..., NoReturn] | property:
    def verb(self: PartitionedResults, *arguments: Any, **options: Any) -> NoReturn:
        self._needs_rows(name if is_property else f"{name}()")

    return property(verb) if is_property else verb


# Every verb of these methods in memory refuses unless it is known to need no row, and so will any that is added.
_NEED_NO_ROWS = {*dir(Fitted), *vars(PartitionedResults), "arm_means"} - {"refit", "unit_scores"}
for _family in (AutoResults, LinearResults):
    for _name in set(dir(_family)) - _NEED_NO_ROWS:
        if not _name.startswith("_"):
            setattr(PartitionedResults, _name, _refusing(_name, not callable(getattr(_family, _name))))
