"""Several results in one table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalhd.errors import CausalError, nearest
from causalhd.results.report import Block, Shown, summarise
from causalhd.results.results import Results

if TYPE_CHECKING:
    from causalhd.results.summary import Summary


class Comparison(Shown):
    """Results side by side; `comparison["auto"]` is one of them.

    Attributes:
        results: The methods that answered, by label.
        refusals: The reason of each that did not.
    """

    def __init__(self, results: Mapping[str, Results], refusals: Mapping[str, str]) -> None:
        self.results, self.refusals = dict(results), dict(refusals)

    def __getitem__(self, label: str) -> Results:
        if label in self.refusals:
            raise CausalError(self.refusals[label])
        if label not in self.results:
            raise CausalError(f"The comparison has no result {label!r}.{nearest(label, self.results)}")
        return self.results[label]

    def _labels(self) -> list[str]:
        several = len({effect for result in self.results.values() for effect in result.params.index}) > 1
        pairs = ((label, effect) for label, result in self.results.items() for effect in result.params.index)
        return [f"{label}: {effect}" if several else label for label, effect in pairs]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each effect of each method that answered."""
        frames = [r.summary_frame(alpha).assign(estimand=r.estimand, nobs=r.nobs) for r in self.results.values()]
        return pd.concat(frames).set_axis(pd.Index(self._labels(), name="method"))

    @property
    def params(self) -> pd.Series:
        return self.summary_frame()["coef"]

    @property
    def bse(self) -> pd.Series:
        return self.summary_frame()["std_err"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """As text, HTML, LaTeX or CSV, like a single result's."""
        results = self.results.values()
        shared = {
            "Outcome": [result.design.outcome for result in results],
            "Treatment": [result.design.treatment.name for result in results],
            "Rows": [f"{result.nobs:,}" for result in results],
            "Controls": [f"{result.design.p:,}" for result in results],
        }
        facts = {label: " / ".join(dict.fromkeys(values)) for label, values in shared.items()}
        blocks = [result.block(alpha) for result in results]
        cells = [(result.estimand, row) for result, block in zip(results, blocks) for row in block.rows]
        rows = [[label, kind, *row[1:3], *row[4:]] for label, (kind, row) in zip(self._labels(), cells)]
        rows += [[label, "refused", *[""] * 5] for label in self.refusals]
        header = ["", "estimand", "coef", "std err", "p-value", *blocks[0].header[-2:]]
        notes = list(dict.fromkeys(f"{result.estimand}: {result.notes[0]}" for result in results))
        notes += [f"{label} refused: {reason}" for label, reason in self.refusals.items()]
        notes += [
            f"{label} has a weak first stage; see its own summary."
            for label, r in self.results.items()
            if r.estimate.weak
        ]
        notes += list(dict.fromkeys(note for result in results for note in result.design.notes))
        return summarise("Methods compared", facts, [Block(header, rows)], notes)

    def plot_kinds(self) -> list[str]:
        return ["effects"] + ["balance"] * any(result.has_weights for result in self.results.values())

    def plot(self, kind: str = "effects", ax: Any = None) -> Any:
        """Each estimate with its 95% interval; or, with "balance", each method's balance. Returns the axes."""
        from causalhd.results import plots

        return plots.draw(self, kind, ax, {})
