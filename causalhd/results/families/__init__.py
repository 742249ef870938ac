"""Subclasses of `Results` that add the verbs of a family, such as a forest's predictions or an event study."""

from pkgutil import resolve_name

from causalhd.design import Design
from causalhd.inference import Estimate
from causalhd.registry import Method
from causalhd.results.conditional import ConditionalResults
from causalhd.results.results import Results
from causalhd.results.run import Run

# By the file or the folder of the estimator. Each is imported on first use, so that `import causalhd` stays quick.
_CLASSES = {
    "auto": "auto:AutoResults",
    "did": "did:DifferenceResults",
    "forests": "forest:ForestResults",
    "linear.ols": "linear:LinearResults",
    "linear.two_stage": "linear:TwoStageResults",
    "one_unit": "panel:OneUnitResults",
    "rd": "rd:DiscontinuityResults",
    "sdr": "sdr:IndexResults",
    "synthetic": "synthetic:SyntheticResults",
}


def results_of(method: Method, design: Design, estimate: Estimate, run: Run) -> Results:
    file = method.function.__module__.removeprefix("causalhd.estimators.")
    family = file if file in _CLASSES else file.rpartition(".")[0]
    is_ours = method.function.__module__.startswith("causalhd.") and family in _CLASSES
    plain = Results if estimate.predict is None else ConditionalResults
    return (resolve_name(f"{__name__}.{_CLASSES[family]}") if is_ours else plain)(design, estimate, run)
