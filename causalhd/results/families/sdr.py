"""Results of the dimension-reduction methods."""

import pandas as pd

from causalhd.learners.prepared import winsorised_design
from causalhd.results.conditional import ConditionalResults


class IndexResults(ConditionalResults):
    """Effects, with the indices of the controls on which they were adjusted."""

    def indices(self) -> pd.DataFrame:
        """The fitted indices on the caller's index, standardised; NaN for rows that were left out.

        The outcome's leading index is first. Columns are named by model and number, as in "control 1".
        """
        design, columns = winsorised_design(self.design) if self.details.get("winsorized") else self.design, {}
        for model, directions in self.details["directions"].items():
            used = pd.Index(design.names).get_indexer(directions.index)
            values = design.x[:, used] @ (directions.to_numpy() * design.controls.scale[used, None])
            for number, index in zip(directions.columns, values.T):
                columns[f"{model} {number}"] = design.on_index(index / index.std()).to_numpy()
        return pd.DataFrame(columns, index=design.index)

    def plot_kinds(self) -> list[str]:
        return (["index"] if any(self.details["dimension"].values()) else []) + super().plot_kinds()
