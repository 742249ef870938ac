"""Several results in one table."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalhd.errors import CausalError, nearest
from causalhd.results.block import Block
from causalhd.results.model_table import model_table
from causalhd.results.report import Shown, drawn, summarise
from causalhd.results.results import Results
from causalhd.results.table_formats import ModelTable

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
        frames = [r.summary_frame(alpha).assign(estimand=r.estimand_shown, nobs=r.nobs) for r in self.results.values()]
        return pd.concat(frames).set_axis(pd.Index(self._labels(), name="method"))

    @property
    def params(self) -> pd.Series:
        """The estimates of every model."""
        return self.summary_frame()["coef"]

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self.summary_frame()["std_err"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Their lower and upper limits."""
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
        facts = {label: _fact(dict(zip(self.results, values))) for label, values in shared.items()}
        blocks = [result.block(alpha) for result in results]
        cells = [(result.estimand_shown, row) for result, block in zip(results, blocks) for row in block.rows]
        rows = [[label, kind, *row[1:3], *row[4:]] for label, (kind, row) in zip(self._labels(), cells)]
        rows += [[label, "refused", *[""] * 5] for label in self.refusals]
        header = ["", "estimand", "coef", "std err", "p-value", *blocks[0].header[-2:]]
        return summarise("Methods compared", facts, [Block(header, rows)], self._notes(alpha))

    def table(
        self,
        *,
        stars: bool | Sequence[float] = False,
        labels: Mapping[str, str] | None = None,
        controls: str | Sequence[str] = (),
        decimals: int | None = None,
    ) -> ModelTable:
        """A paper's table, with a column for each model. It has `as_text`, `as_latex`, `as_html` and `as_csv`.

        Args:
            stars: Mark p-values under 0.1, 0.05 and 0.01, or under the levels given.
            labels: What to print for a variable, a model or a row, as in `{"lwage": "Log wage", "Rows": "N"}`.
            controls: Coefficients of `ols` and `2sls` models to show beneath the effects.
            decimals: For every estimate and error; by default, enough for three or four digits of the error.
        """
        controls = [controls] if isinstance(controls, str) else list(controls)
        return model_table(self.results, self.refusals, stars, labels or {}, controls, decimals)

    def _notes(self, alpha: float) -> list[str]:
        """Each model's notes, once. One that is not true of them all starts with the models that it is true of."""
        true_of = defaultdict(list)
        for label, result in self.results.items():
            for note in dict.fromkeys(result.weak_notes(alpha) + result.notes):
                true_of[note].append(label)
        shared = [note for note, labels in true_of.items() if len(labels) == len(self.results)]
        own = [f"{', '.join(labels)}: {note}" for note, labels in true_of.items() if note not in shared]
        return shared + own + [f"{label} refused: {reason}" for label, reason in self.refusals.items()]

    def plot_kinds(self) -> list[str]:
        """The plots that apply, the default first."""
        return ["effects", "balance"] if any(result.has_weights for result in self.results.values()) else ["effects"]

    def plot(self, kind: str = "effects", ax: Any = None, **options: Any) -> Any:
        """Each estimate with its interval; or, with "balance", each method's balance. Returns the axes."""
        return drawn(self, kind, ax, options)


def _fact(values: Mapping[str, str]) -> str:
    """The value that the models share, or each value with the models that have it."""
    labels = {value: [label for label in values if values[label] == value] for value in values.values()}
    return "; ".join(value if len(labels) == 1 else f"{value} ({', '.join(own)})" for value, own in labels.items())
