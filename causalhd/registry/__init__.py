"""What each method declares about itself. Refusals, help and the contract tests all read it."""

from causalhd.registry.declaring import register
from causalhd.registry.method import REGISTRY, Method
from causalhd.registry.options import check_options, corrects_small_samples, settings
from causalhd.registry.running import run_method
from causalhd.registry.vocabulary import ARGUMENTS_OF_FIT, AVERAGES, ESTIMANDS, OPTIONAL_ARGUMENTS, Target

__all__ = [
    "ARGUMENTS_OF_FIT",
    "AVERAGES",
    "ESTIMANDS",
    "OPTIONAL_ARGUMENTS",
    "REGISTRY",
    "Method",
    "Target",
    "check_options",
    "corrects_small_samples",
    "register",
    "run_method",
    "settings",
]
