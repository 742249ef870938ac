"""Results of a regression discontinuity."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.inference import Estimate
from causalhd.results.block import Block
from causalhd.results.effects import Effects
from causalhd.results.results import Results
from causalhd.results.run import Run
from causalhd.results.suggestions import refitting


class DiscontinuityResults(Results):
    """Adds the conventional estimate, the local lines and the controls' own jumps."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        super().__init__(design, estimate, run)
        self._lines, self._jumps = self.details.pop("lines"), self.details.pop("control_jumps")
        if self._jumps is not None and len((jumps := self.control_jumps()).params):
            pvalues = jumps.pvalues
            if len(suspects := pvalues.index[pvalues < 0.01 / len(pvalues)]):
                self.notes.append(
                    f"These controls jump at the cutoff: {listing(suspects)}. Either the treatment changes them, "
                    "or units sort themselves around the cutoff. See control_jumps()."
                )

    @property
    def cutoff(self) -> float:
        return self.details["cutoff"]

    @property
    def bandwidth(self) -> float:
        """h, of the local lines."""
        return self.details["h"]

    @property
    def points(self) -> pd.DataFrame:
        """The "running" variable, "outcome" and "treatment" of the rows used, on the caller's labels."""
        design, order = self.design, np.argsort(self.design.rows)
        running = design.per_row["running"].to_numpy(dtype=float)
        columns = {"running": running[order], "outcome": design.y[order], "treatment": design.d[order]}
        return pd.DataFrame(columns, index=design.index[design.rows[order]])

    def local_lines(self) -> pd.DataFrame:
        """Each side's line through the unadjusted outcome: intercept + slope * (running - cutoff)."""
        return pd.DataFrame(self._lines, index=["left", "right"], columns=["intercept", "slope"])

    def control_jumps(self) -> Effects:
        """The jump at the cutoff in each control used, with the fit's bandwidths. There should be none."""
        if self._jumps is None:
            instead = refitting(self, ".control_jumps()", {"select": False}) if self.design.p else ""
            raise CausalError(
                f"This fit uses no controls. Add some, with select=False or keep= to use them all.{instead}"
            )
        variance = self._jumps.covariance.diagonal()
        # A control that is constant near the cutoff has nothing to test.
        noisy = (
            variance > 1e-20 * self.design.controls.scale[[self.design.names.index(k) for k in self._jumps.labels]] ** 2
        )
        labels = [label for label, varies in zip(self._jumps.labels, noisy) if varies]
        jumps = self._jumps.combined(np.eye(len(noisy))[noisy], labels)
        return Effects(jumps, self.sampling, "Jumps in the controls at the cutoff", seed=self.seed)

    def plot_kinds(self) -> list[str]:
        return ["rd", *super().plot_kinds()]

    def _running_name(self) -> str:
        return self.design.sources.get("running", "the running variable")

    def _what_was_estimated(self) -> str:
        design, details = self.design, self.details
        unit = " per unit" * (design.treatment.kind == "continuous")
        whom = ", for those whose treatment the cutoff changes" * details["fuzzy"]
        return (
            f"The effect{unit} of {design.treatment.name} on {design.outcome} is its average where "
            f"{self._running_name()} is {details['cutoff']:g}{whom}. It assumes that {self._assumption()}."
        )

    def _assumption(self) -> str:
        return (
            "nothing else jumps there"
            + ", and that the cutoff moves everyone's treatment one way" * self.details["fuzzy"]
        )

    def _facts(self) -> dict[str, str]:
        kind = "fuzzy" if self.details["fuzzy"] else "sharp"
        return super()._facts() | {"Estimand": "effect at the cutoff", "Design": kind, "Running": self._running_name()}

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        plain = replace(
            self.estimate,
            params=self.details["conventional_estimate"],
            covariance=self.details["conventional_std_error"] ** 2,
            labels=["conventional"],
            weak=None,
        )
        beneath = Effects(plain, self.sampling, "").block(alpha, heading="Bias not corrected")
        return [self.block(alpha, joint), beneath]
