"""The words in which a method declares what it does, and the arguments that belong to `fit` itself."""

from typing import Literal

Target = Literal["population", "sample"]

ESTIMANDS = {
    "ate": "the average effect in the whole population",
    "att": "the average effect on the treated",
    "atc": "the average effect on the untreated",
    "overlap": "the average effect, weighted towards rows that could be in either arm",
    "late": "the average effect on compliers, whose treatment the instrument changes",
    "latt": "the average effect on treated compliers",
    "qte": "the difference between the quantiles of the treated and untreated outcomes",
    "lqte": "the difference between those quantiles among compliers",
    "coefficient": "taken to be constant; if it varies, this is not the ATE but an average that counts most the "
    "rows whose treatment the controls predict least",
}
AVERAGES = ("ate", "att", "atc", "overlap", "late", "latt")  # means over rows, so they have a `Target`
NEED_INSTRUMENT = ("late", "latt", "lqte")
KINDS = {
    "binary": "a binary treatment",
    "categorical": "several arms",
    "continuous": "a continuous treatment",
    "several": "several treatments",
}
ARGUMENTS_OF_FIT = (
    "estimand",
    "cluster",
    "strata",
    "weights",
    "keep",
    "absorb",
    "treated",
    "trim",
    "missing",
    "horizon",
    "cause",
    "propensity",
    "published",
    "seed",
)
OPTIONAL_ARGUMENTS = ("cluster", "weights", "keep", "absorb", "propensity")  # a method takes those that it `supports`
FEATURES = (*OPTIONAL_ARGUMENTS, "missing controls", "average slope", "extrapolation", "sparse", "own overlap check")
