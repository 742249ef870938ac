import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.contract.cases import CONTROLS, FIRST_CASES, assert_same, every, up_to_seed


def with_controls(case):
    return case.has_controls


def supports(feature):
    return lambda case: feature in case.method.supports


def groups(case, count):
    """Cluster labels, constant within a panel's units."""
    data = case.data
    return data.get("unit", pd.Series(np.arange(len(data)))) % count


@every()
def test_a_repeat_gives_the_same_bits_quietly(case, capsys):
    data, before = case.data, np.random.get_state()[1].copy()  # noqa: NPY002
    for n_jobs in (1, 2):
        assert_same(case.fit(data, n_jobs=n_jobs), case.baseline(), within=0)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert capsys.readouterr() == ("", "")
    pd.testing.assert_frame_equal(data, case.data)


@every()
def test_order_of_rows_terms_and_columns(case):
    data = case.data.sample(frac=1, random_state=1).assign(unused=np.nan)
    data.index = np.arange(len(data)) // 3
    formula = case.formula.replace(CONTROLS, "g + x4 + x2 + x3 + x1")
    assert_same(case.fit(data[data.columns[::-1]], formula), case.baseline())


@every(with_controls)
def test_units_and_names_of_controls(case):
    data = case.data
    data = data.assign(x1=1e-8 * data.x1, x2=1e6 + data.x2, x3=1e12 * data.x3).rename(columns={"x4": "a b"})
    assert_same(case.fit(data, case.formula.replace("x4", "`a b`")), case.baseline())


@every(with_controls)
def test_signs_of_controls_and_labels_of_categories(case):
    data = case.data
    data = data.assign(x1=-data.x1, g=data.g.map({"a": "z", "b": "y", "c": "x"}))
    assert_same(case.fit(data), case.baseline(), within=up_to_seed(case))


@every()
@pytest.mark.parametrize(("shift", "factor"), [(1.0, 1e-6), (-1e9, 1e6), (3.0, -2.0)])
def test_units_of_the_outcome(case, shift, factor):
    data = case.data
    result = case.fit(data.assign(y=shift + factor * data.y))
    assert_same(result, case.baseline(), factor, up_to_seed(case) if factor < 0 else 1e-4)


@every(lambda case: case.method.unconfounded)
def test_coding_of_a_two_valued_outcome(case):
    data = case.data
    event = (data.y > data.y.median()) * 1
    assert_same(case.fit(data.assign(y=1 + 5 * event)), case.fit(data.assign(y=event)), 5)


@every(lambda case: case.kind == "continuous")
def test_units_of_a_continuous_treatment(case):
    data = case.data
    assert_same(case.fit(data.assign(d=7 + 1000 * data.d)), case.baseline(), 1e-3)


@every(lambda case: case.kind == "binary")
def test_coding_of_two_arms(case):
    data = case.data
    assert_same(case.fit(data.assign(d=data.d == 1)), case.baseline(), within=0)
    named = case.fit(data.assign(d=data.d.map({0: "placebo", 1: "drug"})), treated="drug")
    assert_same(named, case.baseline(), within=0)
    assert named.params.index[0] == "d[drug - placebo]"


@every(lambda case: case.kind == "binary" and case.method.unconfounded and not case.instrument)
def test_swapping_arms_negates_the_effect(case):
    data = case.data
    mirror = {"estimand": "atc"} if ("estimand", "att") in case.extra else {}
    assert_same(case.fit(data.assign(d=1 - data.d), **mirror), case.baseline(), -1, up_to_seed(case))


@every(lambda case: case.kind == "categorical")
def test_contrasts_do_not_depend_on_the_reference_arm(case):
    moved = case.fit(formula=case.formula.replace("C(d)", "C(d, Treatment(1))"))
    assert list(moved.params.index) == ["d[0 - 1]", "d[2 - 1]"]
    assert_same(moved.t_test([[-1, 0], [-1, 1]]), case.baseline(), within=up_to_seed(case))


@every(with_controls)
def test_redundant_columns_and_incomplete_rows(case):
    data = case.data
    data = data.assign(one=1.0, again=3 + 2 * data.x2)
    data = pd.concat([data, data.iloc[:1].assign(y=np.nan, x1=1e9)], ignore_index=True)
    result = case.fit(data, case.formula.replace(CONTROLS, f"again + one + {CONTROLS}"))
    assert_same(result, case.baseline())
    assert all(any(word in note for note in result.notes) for word in ("one", "again", "missing"))


@every(supports("weights"))
def test_scale_of_weights_and_zero_weights(case):
    data = case.data
    assert_same(case.fit(data.assign(w=3.0), weights="w"), case.baseline())
    data["w"] = np.random.default_rng(0).uniform(0.5, 2, len(data))
    wild = pd.concat([data.assign(w=1e6 * data.w), data.iloc[:1].assign(w=0, y=1e30, x1=np.inf)])
    weighted = case.fit(data, weights="w")
    assert_same(case.fit(wild, weights="w"), weighted)
    assert abs(weighted.params.iloc[0] - case.baseline().params.iloc[0]) > 1e-4 * weighted.bse.iloc[0]


@every(supports("cluster"))
def test_labels_of_clusters(case):
    data = case.data.assign(c=groups(case, 40))
    clustered = case.fit(data, cluster="c")
    assert_same(case.fit(data.assign(c=2**60 - data.c), cluster="c"), clustered)
    assert_same(case.fit(data.assign(c="id " + data.c.astype(str)), cluster="c"), clustered)
    assert clustered.df_resid <= 39


@every(lambda case: supports("cluster")(case) and case.method.unconfounded)
def test_one_row_clusters_and_copied_rows(case):
    data = case.data.assign(c=np.arange(len(case.data)))
    assert_same(case.fit(data, cluster="c"), case.baseline(), within=max(0.01, up_to_seed(case)))
    # Treating the copies as independent would give 0.58. Selection and tuning may move it a little.
    assert (case.fit(pd.concat([data] * 3), cluster="c").bse > 0.9 * case.baseline().bse).all()


@every(among=FIRST_CASES)
def test_containers_and_dtypes(case):
    data = case.data
    narrow = data.convert_dtypes().astype({"d": "int8"} if case.kind != "continuous" else {})
    arrays = {name: column.to_numpy() for name, column in data.items()}
    for same in (
        narrow,
        data.convert_dtypes(dtype_backend="pyarrow"),
        arrays,
        pl.from_pandas(data),
        pa.table(data),
    ):
        assert_same(case.fit(same), case.baseline(), within=0)


@every()
def test_one_estimand_one_number(case):
    result = case.baseline()
    copy = pickle.loads(pickle.dumps(result))
    text = result.summary().as_text()
    assert copy.summary().as_text() == text
    assert max(map(len, text.splitlines())) <= 80
    pd.testing.assert_frame_equal(copy.summary_frame(), result.summary_frame())
    frame = result.summary_frame()
    assert (frame.coef == result.params).all()
    assert (frame[["ci_lower", "ci_upper"]].to_numpy() == result.conf_int().to_numpy()).all()
    printed = next(line for line in text.splitlines() if line.startswith(f"{frame.index[0]} ")).split()[-6:]
    assert float(printed[0]) == pytest.approx(frame.coef.iloc[0], abs=0.01 * frame.std_err.iloc[0])
    if result.estimate.arm_means is not None:
        means = result.arm_means().params.to_numpy()
        assert means[1:] - means[0] == pytest.approx(result.params.to_numpy())


@every()
def test_the_known_effect_is_within_reach(case):
    for result in (case.baseline(), case.fit(published=True)):
        assert abs(result.params.iloc[0] - 1) < 4 * case.baseline().bse.iloc[0]


@every(lambda case: "seed" in case.method.parameters, among=FIRST_CASES)
def test_seed_noise_is_small_beside_sampling_noise(case):
    defaults = {"num_trees": case.method.options["num_trees"]} if "num_trees" in case.method.options else {}
    estimates = [case.fit(seed=seed, **defaults).params.iloc[0] for seed in range(8)]
    assert np.std(estimates, ddof=1) < 0.2 * case.baseline().bse.iloc[0]
