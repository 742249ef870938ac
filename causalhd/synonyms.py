"""What R, Stata, WeightIt, MatchIt and DoubleML call our estimands, methods and arguments."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def _each(table: Mapping[str, T]) -> dict[str, T]:
    return {_folded(name): meaning for names, meaning in table.items() for name in names.split()}


def _folded(name: object) -> str:
    return "".join(filter(str.isalnum, str(name).casefold()))


_ESTIMANDS = _each(
    {
        "pate all": "ate",
        "atet atte patt tot treated": "att",
        "atu atut atent atnt atec patc control untreated": "atc",
        "ato": "overlap",
        "cace": "late",
        "latet": "latt",
    }
)
# These are not one of ours under another name, so they get advice and no call.
_OTHER_ESTIMANDS = _each(
    {
        "cate ite": "For each row's effect, fit method='causal_forest' and call predict().",
        "gate": "For effects by group, call group_effects() on the result.",
        "itt": "The intention-to-treat effect is the ATE with the assignment as the treatment.",
        "pomeans pom apo": "For each arm's mean, call arm_means() on the result.",
        "atm atos": "The closest is the ATO, which is called 'overlap'.",
        "qtt qtet": "Quantile effects are for everyone ('qte') or for compliers ('lqte').",
    }
)
_METHODS: dict[str, dict[str, str]] = _each(
    {
        "ebal ebalance entropy entropy_balancing": {"method": "calibration"},
        "nearest nn nnmatch match matchit mahalanobis knn": {"method": "matching"},
        "psmatch psmatch2 psm": {"method": "matching", "metric": "propensity"},
        "glm ps iptw logit weightit": {"method": "ipw"},
        "ra gcomp g_computation gformula standardization": {"method": "regression"},
        "dr doubly_robust aiptw": {"method": "aipw"},
        "optweight": {"method": "sbw"},
        "balanceHD residual_balance": {"method": "arb"},
        "ds dsregress pds pdslasso rlassoEffect post_double_selection": {"method": "double_selection"},
        "po poregress": {"method": "partialling_out"},
        "telasso rlassoATE rlassoLATE": {"method": "lasso_aipw"},
        "rlassoATET": {"method": "lasso_aipw", "estimand": "att"},
        "rlassoIV ivlasso poivregress": {"method": "lasso_iv"},
        "DoubleML ddml irm iivm DoubleMLIRM DoubleMLIIVM": {"method": "dml"},
        "plr pliv DoubleMLPLR DoubleMLPLIV xporegress xpoivregress": {"method": "dml", "estimand": "coefficient"},
        "grf cf instrumental_forest multi_arm_causal_forest": {"method": "causal_forest"},
        "csdid att_gt drdid": {"method": "did"},
        "lm reg regress wls feols felm reghdfe areg xtreg twfe": {"method": "ols"},
        "iv tsls ivreg ivreg2 ivregress ivreghdfe": {"method": "2sls"},
        "rdd rdrobust": {"method": "rd"},
    }
)
# Estimators that are not offered, and the one here that does the same job.
_RELATIVES: dict[str, dict[str, str]] = _each(
    {
        "optimal full genetic cem exact quick subclass": {"method": "matching"},
        "cardinality": {"method": "sbw"},
        "ipt npcbps ebcw energy": {"method": "calibration"},
        "ipwra": {"method": "aipw"},
        "tmle gbm super superlearner twang": {"method": "dml"},
        "bart bcf xlearner tlearner slearner rlearner": {"method": "causal_forest"},
        "liml": {"method": "2sls"},
        "scm augsynth": {"method": "synth"},
        "sdid gsynth": {"method": "synthdid"},
        "didregress xtdidregress sunab did2s etwfe": {"method": "did"},
    }
)
_ARGUMENTS = _each(
    {
        "clusters clustervars cluster_cols vce vcov": "cluster",
        "weight pweight pw s.weights sample.weights sample_weight weightsname": "weights",
        "fe fixef fixed_effects": "absorb",
        "focal tlevel": "treated",
        "ps pscore": "propensity",
        "target.sample": "estimand",
        "random_state rseed": "seed",
        "n_folds xfolds nfolds": "folds",
        "n_rep resample": "repeats",
        "ml_g ml_l": "outcome_learner",
        "ml_m": "propensity_learner",
        "num.trees ntree n_estimators": "num_trees",
        "nneighbor ratio": "neighbors",
        "idname ivar": "unit",
        "tname tvar": "time",
    }
)


def estimand_named(name: str) -> str:
    """Our name for the estimand, if it has another."""
    return _ESTIMANDS.get(_folded(name), name)


def estimand_advice(name: object) -> str | None:
    return _OTHER_ESTIMANDS.get(_folded(name))


def argument_named(name: str) -> str | None:
    return _ARGUMENTS.get(_folded(name))


def method_pointer(name: object) -> tuple[str, dict[str, str]] | None:
    """A sentence on what to use for another package's method, and the arguments that it means."""
    key = _folded(name).removeprefix("teffects")
    if key in _METHODS:
        return f"Here it is called {_METHODS[key]['method']!r}.", _METHODS[key]
    if key in _RELATIVES:
        return f"That estimator is not offered; {_RELATIVES[key]['method']!r} does the same job.", _RELATIVES[key]
    return None
