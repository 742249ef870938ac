"""A design's rows as the solvers take them, shared so that covariances are computed once."""

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.matrices import Matrix
from causalhd.reuse import reused
from causalhd.solvers.sample import Sample


def whole_sample(design: Design) -> Sample:
    return design.shared(
        "sample", lambda: _sample_of(design.x, design.weights, design.clusters, design.controls.code_rows)
    )


@reused
def _sample_of(x: Matrix, weights: Array, clusters: Array | None, code_rows: Array) -> Sample:
    return Sample(x, weights, clusters, eager=True, code_rows=code_rows)


def arm_sample(design: Design, arm: int) -> Sample:
    """The rows of one arm: of the instrument if there is one, else of the treatment."""
    return design.shared(("sample", arm), lambda: whole_sample(design).within(design.assignment.arm == arm))
