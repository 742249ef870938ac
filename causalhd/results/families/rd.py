"""Results of a regression discontinuity."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalhd.design import Design
from causalhd.errors import CausalError, listing, require_between
from causalhd.estimators.rd.cutoff import read_cutoff
from causalhd.estimators.rd.density import densities, density_bandwidths
from causalhd.estimators.rd.local import Widths
from causalhd.estimators.rd.window import read_widths
from causalhd.inference import Estimate
from causalhd.inference.variance import two_sided_p
from causalhd.registry import run_method
from causalhd.results.block import Block
from causalhd.results.effects import Effects
from causalhd.results.results import Results
from causalhd.results.run import Run
from causalhd.results.suggestions import refitting
from causalhd.storage import Stored

MULTIPLES = (0.5, 0.625, 0.75, 0.875, 1.0, 1.25, 1.5, 1.75, 2.0)  # of the fit's bandwidths
_FALSE_ALARMS = 0.01  # the chance of a note where no control jumps; low, since every fit is checked


@dataclass(frozen=True)
class DensityTest(Stored):
    """Whether the running variable's density jumps at the cutoff, as it would if units sorted themselves.

    Attributes:
        statistic: The density on the right less that on the left, over its standard error.
        h: The bandwidths on the left and on the right.
    """

    statistic: float
    pvalue: float
    left: float
    right: float
    h: Widths

    def __str__(self) -> str:
        return (
            f"Density {self.left:.4g} left of the cutoff and {self.right:.4g} right of it (h = {self.h[0]:.4g} and "
            f"{self.h[1]:.4g}): statistic {self.statistic:.2f}, p = {self.pvalue:.3f}"
        )


class DiscontinuityResults(Results):
    """Adds the conventional estimate, the local lines, and checks of the controls, density and bandwidth."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        super().__init__(design, estimate, run)
        self._lines, self._jumps = self.details.pop("lines"), self.details.pop("control_jumps")
        if self._jumps is not None:
            pvalues = self.control_jumps().pvalues
            suspects = [name for name, p in pvalues.items() if p < _FALSE_ALARMS / len(pvalues)]
            if suspects:
                self.notes.append(
                    f"These controls jump at the cutoff: {listing(suspects)}. Either the treatment changes them, "
                    "or units sort themselves around the cutoff. See control_jumps()."
                )

    @property
    def cutoff(self) -> float:
        """The value of the running variable at which the treatment jumps."""
        return self.details["cutoff"]

    @property
    def bandwidth(self) -> float | Widths:
        """h, of the local fits; a pair if the sides differ."""
        return self.details["h"]

    @property
    def points(self) -> pd.DataFrame:
        """The "running" variable, "outcome" and "treatment" (and any "weight") of each row, on the caller's labels."""
        design, order = self.design, np.argsort(self.design.rows)
        running = design.per_row["running"].to_numpy(dtype=float)
        columns = {"running": running[order], "outcome": design.y[order], "treatment": design.d[order]}
        if "weights" in design.sources:
            columns["weight"] = design.weights[order]
        return pd.DataFrame(columns, index=design.index[design.rows[order]])

    def local_lines(self) -> pd.DataFrame:
        """Each side's line through the unadjusted outcome: intercept + slope * (running - cutoff) + ..."""
        names = ["intercept", "slope", "square", "cube", "fourth power"]
        return pd.DataFrame(self._lines, index=["left", "right"], columns=names[: len(self._lines[0])])

    def density_test(self, h: float | Widths | None = None) -> DensityTest:
        """The test of Cattaneo, Jansson and Ma, on the fit's rows and with its weights and clusters.

        Args:
            h: One bandwidth, or one for each side; by default they are chosen for the density.
        """
        sides = read_cutoff(self.design, self.design.per_row["running"], self.cutoff).sides
        widths = density_bandwidths(sides) if h is None else read_widths("h", h)
        (left, right), error = densities(sides, widths)
        statistic = (right - left) / error
        pvalue = two_sided_p(statistic, np.array(self.sampling.df))
        return DensityTest(float(statistic), float(pvalue), float(left), float(right), widths)

    def by_bandwidth(self, multiples: Sequence[float] = MULTIPLES, alpha: float = 0.05) -> pd.DataFrame:
        """The estimate at multiples of the fit's h and b, with the same controls. A window too narrow has NaN."""
        used = self.details.get("selected", self.design.names)
        design = self.design.without(np.array([name not in used for name in self.design.names], dtype=bool))
        h, b = (np.array(read_widths(name, self.details[name])) for name in "hb")
        rows = {}
        for multiple in np.atleast_1d(multiples).tolist():
            require_between("multiples", multiple, 0)
            options = self.run.options | {"h": multiple * h, "b": multiple * b, "each_side": False, "select": False}
            rows[multiple] = {"h_left": multiple * h[0], "h_right": multiple * h[1]}
            with suppress(CausalError):
                estimate = replace(
                    run_method(self.run.entry, design, self.estimand, self.seed, options), labels=["effect"]
                )
                rows[multiple] |= Effects(estimate, self.sampling, "").summary_frame(alpha).iloc[0].to_dict()
        columns = ["h_left", "h_right", *self.summary_frame(alpha)]
        return pd.DataFrame.from_dict(rows, orient="index").reindex(columns=columns).rename_axis("multiple")

    def control_jumps(self) -> Effects:
        """The jump at the cutoff in each control used, with the fit's bandwidths. There should be none."""
        if self._jumps is None:
            instead = refitting(self, ".control_jumps()", {"select": False}) if self.design.p else ""
            raise CausalError(
                f"This fit uses no controls. Add some, with select=False or keep= to use them all.{instead}"
            )
        variance = self._jumps.covariance.diagonal()
        # A control that is constant near the cutoff has nothing to test.
        scale = self.design.controls.scale[[self.design.names.index(name) for name in self._jumps.labels]]
        noisy = variance > 1e-20 * scale**2
        labels = [label for label, varies in zip(self._jumps.labels, noisy) if varies]
        jumps = self._jumps.combined(np.eye(len(noisy))[noisy], labels)
        return Effects(jumps, self.sampling, "Jumps in the controls at the cutoff", seed=self.seed)

    def plot_kinds(self) -> list[str]:
        return ["rd", "bandwidth", *super().plot_kinds()]

    def _running_name(self) -> str:
        return self.design.sources.get("running", "the running variable")

    def _what_was_estimated(self) -> str:
        unit = " per unit" if self.design.treatment.kind == "continuous" else ""
        whom = ", for those whose treatment the cutoff changes" if self.details["fuzzy"] else ""
        return self._effect_is(f"its average where {self._running_name()} is {self.cutoff:g}{whom}", unit)

    def _assumption(self) -> str:
        return "nothing else jumps there" + (
            ", and that the cutoff moves everyone's treatment one way" if self.details["fuzzy"] else ""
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
