"""A design's rows as the solvers take them, shared so that covariances are computed once."""

from causalhd.design import Design
from causalhd.solvers.sample import Sample


def whole_sample(design: Design) -> Sample:
    return design.shared("sample", lambda: Sample(design.x, design.weights, design.clusters, eager=True))


def arm_sample(design: Design, arm: int) -> Sample:
    """The rows of one arm: of the instrument if there is one, else of the treatment."""
    return design.shared(("sample", arm), lambda: whole_sample(design).within(design.assignment.arm == arm))
