"""The fit of the sample, in memory. It makes the usual refusals, and chooses the terms."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.call import Call
from causalhd.catalogue import find_method
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.request import select
from causalhd.design.sizes import rows_per_unit
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.estimators.auto.method import linear_method, refuse_unused
from causalhd.estimators.auto.models import Models, Terms
from causalhd.formula.terms import term_text
from causalhd.learners.completion import PLENTIFUL
from causalhd.learners.prepared import prepared
from causalhd.learners.samples import whole_sample
from causalhd.overlap.determined import crossed_controls
from causalhd.partitions.regressors import Regressors
from causalhd.partitions.sample import Drawn
from causalhd.partitions.survey import Survey
from causalhd.results import Results

_MOST_HELD = 1000  # controls that are kept unasked; a pass takes time in the square of their number
_EXPANDED, _NESTED = "weight in the sample", "cluster within its stratum"


def table_of(drawn: Drawn, names: tuple[str, ...]) -> Table:
    """The sample under all the frame's names, since a formula may name a column only to leave it out."""
    columns = dict.fromkeys(names, np.zeros(len(drawn.frame)))
    return Table(columns | {str(name): values for name, values in drawn.frame.items()})


@dataclass(frozen=True, eq=False)
class Choice:
    call: Call
    survey: Survey
    drawn: Drawn
    linear: Results  # the method's own fit of the sample; for `auto`, that of the lasso method that it starts from

    @classmethod
    def of(cls, call: Call, survey: Survey, drawn: Drawn, names: tuple[str, ...]) -> "Choice":
        table, roles = table_of(drawn, names), survey.reader.roles
        select(
            replace(call.request, missing="drop", strata=None), table
        )  # which refuses what "." should not have taken in
        rows = survey.reader.rows(drawn.frame)
        added = {_EXPANDED: drawn.stands_for * rows.weights}
        treatments, controls, kept = (
            " + ".join(map(term_text, terms)) for terms in (roles.treatments, roles.controls, roles.kept)
        )
        formula = f"{term_text(roles.outcome)} ~ {treatments}" + (f" | {controls}" if controls else "")
        request = replace(call.request, formula=formula, keep=kept or None, weights=_EXPANDED, missing="drop")
        if request.strata is not None:  # they choose no term, and the sample may hold one row of some
            request = replace(request, strata=None, cluster=_NESTED if rows.clusters else None)
            added |= {_NESTED: rows.clusters[0]} if rows.clusters else {}
        design = build_design(request, table.with_columns(added)).dense()
        own = replace(call, estimand=call.method.estimand_for(design, call.estimand))
        if call.method.name == "auto":
            refuse_unused(design, own.estimand != "coefficient", call.options.get("clip"))
            own = replace(own, method=find_method(linear_method(design, own.estimand != "coefficient")))
        try:
            return cls(call, survey, drawn, own.run(design, None))
        except CausalError as error:
            error.args = (f"In a sample of {design.n:,} of the {survey.rows:,} rows: {error}",)
            raise

    @property
    def estimand(self) -> str:
        return self.linear.estimand

    @property
    def by_arm(self) -> bool:
        return self.estimand != "coefficient"

    @cached_property
    def design(self) -> Design:
        """As the method saw it."""
        return prepared(self.linear.design) if self.linear.details.get("winsorized") else self.linear.design

    @cached_property
    def regressors(self) -> Regressors:
        survey = self.survey
        return Regressors(survey.reader, self.drawn.frame, self.linear.design, self.design, survey.mean_weight)

    @cached_property
    def selected(self) -> Array:
        """By the lassos."""
        return np.flatnonzero(np.isin(self.design.names, self.linear.details["lasso_columns"]) | self.design.kept)

    @property
    def held(self) -> Array:
        """Every control if the frame's rows are plentiful, as in memory; else those that the sample's fit held."""
        if self.call.method.name == "ols" or self.is_plentiful:
            return np.arange(self.regressors.controls.count)
        return np.flatnonzero(np.isin(self.design.names, self.linear.details["columns"]))

    @property
    def is_plentiful(self) -> bool:
        return self.design.p <= min(self.information / PLENTIFUL, _MOST_HELD)

    @cached_property
    def information(self) -> float:
        """The frame's independent rows; or twice those of its smallest arm, or four times its fewest events."""
        design = self.design
        counts = self.drawn.stands_for[design.rows]
        rows, weights = counts.sum(), design.weights / counts
        unevenness = rows * (counts @ weights**2) / (counts @ weights) ** 2
        if self.by_arm:
            arm = design.treatment.arm
            cells = 2 * arm + design.events.astype(np.intp) if design.binary_outcome else arm
            rows = (4 if design.binary_outcome else 2) * np.bincount(cells, counts).min()
        return float(rows / self.rows_per_unit / unevenness)

    @cached_property
    def rows_per_unit(self) -> float:
        """The sample's design effect, beyond what chance gives, grows with the clusters' size."""
        design = self.design
        if design.clusters is None:
            return 1.0
        sizes = np.bincount(design.clusters).astype(float)
        chance = 2 * np.sqrt(2 * sizes @ (sizes - 1)) / design.n
        excess = rows_per_unit(design.d, design.clusters) - 1 - chance
        return float(1 + max(excess, 0) * self.survey.rows / design.n)

    @cached_property
    def clusters_by_size(self) -> list[pd.Series]:
        """For each clustering, the hashes of the strata by those of the sample's clusters, the largest first."""
        rows, each = self.survey.reader.rows(self.drawn.frame), []
        for keys in rows.clusters:
            clusters, first, sizes = np.unique(keys[self.design.rows], return_index=True, return_counts=True)
            strata = pd.Series(rows.strata[self.design.rows[first]], clusters)
            each.append(strata.iloc[np.argsort(-sizes, kind="stable")])
        return each

    @cached_property
    def terms(self) -> Terms | None:
        """What `auto` searched for. It may have found nothing."""
        design = self.design
        if self.call.method.name != "auto" or design.p == 0 or crossed_controls(design):
            return None
        models = Models.of(design, whole_sample(design), self.selected, self.by_arm)
        if models.look_nonlinear():
            terms = models.search()
            if not terms.are_lines_in(self.held[self.held < design.p]):
                return terms
        return Terms(models, [[] for _ in models.responses], [[] for _ in models.assignments])
