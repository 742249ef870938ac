"""The fits behind the files in `format_1.tar.xz`, and what a user can read from each.

Commit 920f7c7 wrote the files, under the oldest libraries that it supports (pandas 2.3.0, numpy 2.0.2, scikit-learn
1.6.1, joblib 1.4.2), since a later pandas reads an earlier one's pickles and not the reverse. To write them again, call
`write()` with that commit's package and those libraries first on the path.
"""

import io
import json
import pickle
import tarfile
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import causalhd as chd

ARCHIVE = Path(__file__).with_name("format_1.tar.xz")
X = "x1 + x2 + x3 + g"
TERMS = "bs(x1, df=4) + ns(x2, 3) + poly(x3, 2) + scale(w) + C(g, Treatment('b')) + I(x1^2 + x2):center(np.log(x3))"
TREES = {"num_trees": 40}
PANEL = {"unit": "unit", "time": "time"}


@cache
def rows(n=200, seed=1):
    rng = np.random.default_rng(seed)
    x1, x2, x3 = rng.standard_normal(n), rng.uniform(-2, 2, n), np.exp(rng.standard_normal(n))
    x3[0] = 60  # a wild value, which only later versions winsorise
    g, z, r = rng.choice(["a", "b", "c"], n), rng.integers(2, size=n), rng.uniform(-1, 1, n)
    latent = 0.5 * x1 + rng.logistic(size=n)
    d, took, arm = (latent > 0) * 1, (latent + 5 * z > 2.5) * 1, np.digitize(latent, [-0.7, 0.7])
    base = x1 + 2 * (x2 > 0) + 0.05 * x3 + 0.5 * rng.standard_normal(n)
    columns = {"x1": x1, "x2": x2, "x3": x3, "g": g, "z": z, "r": r, "d": d, "took": took, "arm": arm, "dose": latent}
    columns |= {"y": base + d * (1 + x1), "event": (base + d > 1.5) * 1, "over": (r > 0) * 1, "jump": base + (r > 0)}
    columns |= {"w": rng.uniform(0.5, 2, n), "firm": np.arange(n) % 25, "noise": rng.standard_normal(n)}
    return pd.DataFrame(columns, index=np.arange(n) + 1000).round(4)


def new_rows():
    return rows().iloc[5:11].assign(x1=lambda data: data.x1 / 2, x2=lambda data: data.x2 / 2)


def staggered():
    data = rows().iloc[:120].assign(unit=np.arange(120)).merge(pd.DataFrame({"time": [1, 2, 3, 4]}), how="cross")
    d = (data.time >= data.arm.map({0: 99, 1: 4, 2: 3})) * 1
    return data.assign(d=d, y=(data.y + d + np.random.default_rng(2).standard_normal(len(data))).round(3))


def one_unit():
    rng = np.random.default_rng(3)
    y = rng.standard_normal((40, 2)) @ rng.uniform(0.5, 1.5, (2, 6)) + 0.5 * rng.standard_normal((40, 6))
    data = pd.DataFrame({"unit": np.tile(list("abcdef"), 40), "time": np.repeat(np.arange(40), 6)})
    d = ((data.unit == "a") & (data.time >= 30)) * 1
    return data.assign(y=y.ravel().round(3) + d, d=d)


def least_squares(design):
    controls = np.column_stack([np.ones(design.n), design.x])
    y, d = (v - controls @ np.linalg.lstsq(controls, v)[0] for v in (design.y, design.d))
    effect = (d @ y) / (d @ d)
    return chd.Estimate(effect, influence=d * (y - effect * d) / np.mean(d**2))


def users_method():
    chd.register("users_own", estimands=["coefficient"])(least_squares)
    try:
        return fit("users_own")
    finally:
        del chd.registry.REGISTRY["users_own"]


def from_polars():
    import polars

    return chd.fit(f"y ~ d | {X}", polars.DataFrame(rows().to_dict("list")), "aipw")


def fit(method, formula=f"y ~ d | {X}", **options):
    return chd.fit(formula, rows(), method, **options)


def derived_tables():
    result, forest = fit("lasso_aipw", f"event ~ d | {X}", cluster="firm"), FITS["forest_event"]()
    did = FITS["did"]()
    tables = {"means": result.arm_means(), "ratio": result.ratio(), "groups": result.group_effects("g")}
    tables |= {"sensitivity": result.sensitivity(benchmark=["x1"]), "balance": result.balance()}
    tables |= {"contrast": result.t_test("d = 0.1"), "wald": result.wald_test(), "rate": forest.rank_average_effect()}
    tables |= {"prediction": forest.get_prediction(new_rows()), "calibration": forest.calibration_test()}
    return tables | {"events": did.event_study(), "cells": did.group_time(), "placebo": FITS["fspda"]().placebo()}


FITS = {
    "auto": lambda: fit("auto"),
    "auto_arms": lambda: fit("auto", f"y ~ C(arm) | {X}"),
    "auto_dose": lambda: fit("auto", f"y ~ dose | {X}"),
    "aipw": lambda: fit("aipw", f"event ~ d | {X}", weights="w", cluster="firm"),
    "summary_term": lambda: fit("regression", "y ~ d | x1 + I((x1 - x1.mean())**2)"),
    "matching": lambda: fit("matching", estimand="att"),
    "double_selection": lambda: fit("double_selection", keep="x2"),
    "absorb": lambda: fit("double_selection", absorb="firm", cluster="firm"),
    "absorb_two": lambda: fit("partialling_out", "y ~ dose | x1 + x2 + x3", absorb="firm + g", weights="w"),
    "published": lambda: fit("double_selection", cluster="firm", published=True),
    "lasso_aipw": lambda: fit("lasso_aipw", trim=0.25),
    "farrell": lambda: fit("farrell"),
    "late": lambda: fit("lasso_aipw", f"y ~ took | {X} | z"),
    "weak_instrument": lambda: fit("dml", f"y ~ dose | {X} | noise", repeats=1),
    "lasso_iv": lambda: fit("lasso_iv", f"y ~ dose | {X} | noise + r + w"),
    "quantiles": lambda: fit("lasso_aipw", estimand="qte", quantiles=[0.4, 0.6]),
    "dml": lambda: fit("dml", repeats=1),
    "dml_scikit": lambda: fit("dml", estimand="coefficient", learner=Ridge(), repeats=1),
    "dml_lambda": lambda: fit("dml", estimand="coefficient", learner=_ridge_with(lambda: None), repeats=1),
    "calibration": lambda: fit("calibration", estimand="att"),
    "rcal": lambda: fit("rcal"),
    "joint_sdr": lambda: fit("joint_sdr", "y ~ d | x1 + x2", dim=1),
    "mave_sdr": lambda: fit("mave_sdr", "y ~ d | x1 + x2", dim=1),
    "sparse_sdr": lambda: fit("sparse_sdr", dim=1),
    "forest_terms": lambda: fit("causal_forest", f"y ~ d | {TERMS}", cluster="firm", weights="w", **TREES),
    "forest_event": lambda: fit("causal_forest", f"event ~ d | {X}", **TREES),
    "forest_late": lambda: fit("causal_forest", f"y ~ took | {X} | z", **TREES),
    "did": lambda: chd.fit("y ~ d | x1 + x2", staggered(), "did", cluster="firm", **PANEL),
    "did_two_periods": lambda: chd.fit("y ~ d | x1 + x2", staggered().query("time in (2, 3)"), "did", **PANEL),
    "hcw": lambda: chd.fit("y ~ d", one_unit(), "hcw", **PANEL),
    "arco": lambda: chd.fit("y ~ d", one_unit(), "arco", penalty=0.1, **PANEL),
    "arco_bic": lambda: chd.fit("y ~ d", one_unit(), "arco", **PANEL),
    "fspda": lambda: chd.fit("y ~ d", one_unit(), "fspda", **PANEL),
    "rd": lambda: fit("rd", "jump ~ over | x1 + x2", running="r", select=False),
    "users_method": users_method,
    "polars": from_polars,
    "comparison": lambda: chd.compare(f"y ~ d | {X}", rows(), ["ipw", "regression", "lasso_iv"]),
    "list": lambda: [fit("cbps"), {"forest": FITS["forest_event"]()}],
    "tables": derived_tables,
    "regression_forest": lambda: chd.regression_forest(f"y ~ {X}", rows(), cluster="firm", **TREES),
    "quantile_forest": lambda: chd.quantile_forest(f"y ~ {X}", rows(), **TREES),
    "moment_forest": lambda: chd.moment_forest(f"y ~ {X}", rows(), b=rows().y, a=rows().w, **TREES),
    "smooth_forest": lambda: chd.moment_forest(f"y ~ {X}", rows(), psi=residual, start=[0.0], **TREES),
}


def residual(theta, positions):
    return rows().y.to_numpy()[positions, None] - theta


def _ridge_with(function):
    learner = Ridge()
    learner.callback = function
    return learner


READINGS = [
    "summary_frame()",
    "conf_int(0.1, joint=True)",
    "adjusted_pvalues()",
    "cov_params()",
    "wald_test()",
    "df_resid",
    "nobs",
    "notes",
    "details",
    "weights",
    "balance()",
    "arm_means()",
    "ratio()",
    "group_effects('g')",
    "sensitivity()",
    "sensitivity(benchmark=['x1'])",
    "predict()",
    "predict(new)",
    "get_prediction(new)",
    "weights(new).toarray()",
    "variable_importance()",
    "best_linear_projection('x1')",
    "calibration_test()",
    "rank_average_effect()",
    "scores()",
    "indices()",
    "event_study()",
    "by_group()",
    "group_time()",
    "pretrend_test()",
    "path",
    "coef",
    "placebo()",
    "local_lines()",
    "control_jumps()",
    "plot_kinds()",
]
TEXTS = ("notes", "plot_kinds()")
_PARTS = ("lower", "upper", "ci_lower", "ci_upper", "robustness_value", "benchmark", "cf_y", "cf_d", "estimate_without")
_PARTS += ("statistic", "pvalue", "ratios", "overall", "equality", "curve")


def read(subject, reading):
    return plain(eval(f"subject.{reading}", {"subject": subject, "new": new_rows()}) if reading else subject)


def plain(value):
    """Text as it is; else a flat list of numbers, of which a long table gives its first rows and its totals."""
    if isinstance(value, list):
        return value
    if value is None:
        return []
    if isinstance(value, dict):
        return [float(part) for _, part in sorted(value.items()) if isinstance(part, int | float)]
    if isinstance(value, pd.DataFrame):
        value = value if hasattr(value, "arms") else value.select_dtypes("number")
    if hasattr(value, "summary_frame"):
        table = plain(value.summary_frame())
    elif isinstance(value, int | float | np.ndarray | pd.Series | pd.DataFrame):
        cells = np.atleast_1d(np.asarray(value, dtype=float))
        cells = cells.T if cells.ndim == 2 and cells.shape[1] > 20 else cells
        table = (np.append(cells[:3], np.nansum(cells**2, axis=0)) if len(cells) > 20 else cells).ravel().tolist()
    else:
        table = []
    parts = ("arms",) if isinstance(value, pd.Series | pd.DataFrame) else _PARTS
    return table + [number for part in parts for number in plain(getattr(value, part, None))]


def members(saved, name=""):
    """Everything in a list or dict of results, by name."""
    if not isinstance(saved, list | dict):
        return {name: saved}
    parts = saved.items() if isinstance(saved, dict) else enumerate(saved)
    return {label: member for key, part in parts for label, member in members(part, f"{name}/{key}").items()}


def all_readings(subject):
    """Those that it has. "" stands for the subject itself."""
    found = {}
    for reading in ["", *READINGS]:
        try:
            found[reading] = read(subject, reading)
        except (AttributeError, TypeError, chd.CausalError):
            continue
    return found


def write():
    files = {name: pickle.dumps(make()) for name, make in FITS.items()}
    saved = {name: members(pickle.loads(content)) for name, content in files.items()}
    values = {name: {label: all_readings(member) for label, member in own.items()} for name, own in saved.items()}
    joblib.dump(FITS["did"](), compressed := io.BytesIO(), compress=3)
    files |= {"did.joblib": compressed.getvalue(), "values.json": json.dumps(values).encode()}
    with tarfile.open(ARCHIVE, "w:xz") as archive:  # the files share their rows, so they compress well together
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
