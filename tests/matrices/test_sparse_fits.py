"""Fits on sparse designs: the answer that the dense one gives, without ever filling the design in."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

import causalhd as chd
from causalhd import limits
from causalhd.datasets.generators.codes import claim_arrays, places
from causalhd.formula import matrix
from causalhd.matrices import Blocks
from tests.contract.cases import assert_same
from tests.refusals import follow

N, P, RNG = 1500, 300, np.random.default_rng(0)
DATA = claim_arrays(RNG, N, P, 8)
DATA |= {
    "site": RNG.integers(40, size=N),
    "w": RNG.uniform(0.5, 2, N),
    "event": (DATA["y"] > 1) * 1,
    "visits": RNG.poisson(np.exp(DATA["y"] / 4)),
    "arm": DATA["d"] * RNG.integers(1, 3, N),
    "dose": DATA["d"] + RNG.normal(size=N),
    "z": np.where(RNG.random(N) < 0.7, DATA["d"], RNG.integers(2, size=N)),
    "sex": pd.Categorical(RNG.choice(["f", "m"], N)),
    "gappy": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
    "days": RNG.exponential(np.exp(-DATA["y"] / 4)),
    "died": RNG.random(N) < 0.7,
}
FORMULA = "y ~ d | age + codes"


@pytest.fixture(autouse=True)
def small_designs_are_sparse(monkeypatch):
    monkeypatch.setattr(matrix, "_FEW_CELLS", 0)


def both_ways(monkeypatch, formula, data, *method, **options):
    """The sparse fit, which may take out only a part of the design at once, and the dense one."""
    read = Blocks.__getitem__

    def watched(self, key):
        block = read(self, key)
        assert block.size <= N * 200  # the most columns that an imputation reads
        return block

    with monkeypatch.context() as patch:
        patch.setattr(Blocks, "__getitem__", watched)
        result = chd.fit(formula, data, *method, **options)
    monkeypatch.setattr(matrix, "_FEW_CELLS", np.inf)
    return result, chd.fit(formula, data, *method, **options)


CASES = [
    *((FORMULA, name, {}) for name in ("auto", "lasso_aipw", "farrell", "dml", "arb", "hdcbps", "rcal")),
    *((FORMULA, name, {}) for name in ("double_selection", "partialling_out", "debiased_lasso")),
    (FORMULA, "lasso_aipw", {"cluster": "site", "weights": "w", "estimand": "att"}),
    (FORMULA, "lasso_aipw", {"published": True}),
    (FORMULA, "lasso_aipw", {"trim": 0.1}),
    (FORMULA, "dml", {"learner": "cv_lasso", "repeats": 1}),
    (FORMULA + " + gappy", "lasso_aipw", {}),
    (FORMULA + " + codes:sex + codes:age", "lasso_aipw", {}),
    (FORMULA + " | z", "lasso_aipw", {}),
    (FORMULA + " | z", "lasso_iv", {}),
    ("event ~ d | age + codes", "dml", {}),
    ("event ~ d | age + codes", "hdcbps", {}),
    ("visits ~ d | age + codes", "lasso_aipw", {"family": "poisson"}),
    ("y ~ C(arm) | age + codes", "farrell", {}),
    ("y ~ d + dose | age + codes", "double_selection", {"targets": "separate"}),
    ("event ~ d | age + C(site):sex", "dml", {}),
]


@pytest.mark.parametrize(("formula", "method", "options"), CASES)
def test_storage_changes_no_answer(formula, method, options, monkeypatch):
    result, expected = both_ways(monkeypatch, formula, DATA, method, **options)
    assert isinstance(result.design.x, Blocks) and isinstance(expected.design.x, np.ndarray)
    assert_same(result, expected)
    assert result.details.get("selected") == expected.details.get("selected")


@pytest.mark.parametrize(
    ("formula", "options"),
    [("Surv(days, died) ~ d | age + codes", {"horizon": 1}), (FORMULA + " + gappy", {"missing": "impute"})],
)
def test_censored_and_imputed_fits_stay_sparse(formula, options, monkeypatch):
    assert_same(*both_ways(monkeypatch, formula, DATA, "lasso_aipw", **options))


def test_every_container_gives_one_answer():
    codes, rest = DATA["codes"], {name: DATA[name] for name in ("y", "d", "age")}
    expected, before = chd.fit(FORMULA, DATA, "lasso_aipw"), codes.copy()
    for held in (codes.toarray(), codes.toarray() > 0, codes.tocoo(), sparse.csc_matrix(codes, dtype=np.int8)):
        assert_same(chd.fit("y ~ d | .", rest | {"codes": held}, "lasso_aipw"), expected)
    frame = pd.DataFrame(rest).join(pd.DataFrame(codes.toarray()).add_prefix("c"))
    for data in (frame, frame.astype(dict.fromkeys(frame.columns[3:], pd.SparseDtype(float, 0)))):
        result = chd.fit("y ~ d | .", data, "lasso_aipw")
        assert isinstance(result.design.x, Blocks)
        assert_same(result, expected)
    assert (codes != before).nnz == 0
    assert result.details["selected"] == [n.replace("odes[", "").strip("]") for n in expected.details["selected"]]


@pytest.mark.parametrize("learner", ["forest", "splines"])
def test_learners_whose_splits_turn_on_rounding_get_the_same_digits(learner):
    each = (DATA, DATA | {"codes": DATA["codes"].toarray()})
    result, expected = (chd.fit(FORMULA, data, "dml", learner=learner, repeats=1) for data in each)
    assert isinstance(result.design.x, Blocks)
    assert result.params.equals(expected.params)


@pytest.mark.parametrize("estimand", ["ate", "coefficient"])
def test_auto_finds_a_bend_among_codes(estimand, monkeypatch):
    bent = DATA | {"y": DATA["y"] + 3 * np.abs(DATA["age"]) + 3 * (DATA["codes"][:, [0]].toarray()[:, 0] * DATA["age"])}
    filled_in = chd.fit(FORMULA, bent | {"codes": DATA["codes"].toarray()}, estimand=estimand)
    result, expected = both_ways(monkeypatch, FORMULA, bent, estimand=estimand)
    assert any("codes[0]" in term for term in result.details["terms"]["y"])
    # Rounding can reorder the search's runners-up, so only equal storage gives equal digits.
    assert result.details["terms"] == expected.details["terms"]
    assert result.params.equals(filled_in.params)
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0]


def test_auto_predicts_from_codes_and_large_factors():
    result = chd.fit(FORMULA, DATA)
    assert result.predict(DATA).to_numpy() == pytest.approx(result.predict().to_numpy(), abs=1e-6)
    assert np.std(result.predict() - 1 - DATA["age"] / 2) < 0.2
    data = places(np.random.default_rng(4))
    assert chd.fit("y ~ d | .", data).predict(data).mean() == pytest.approx(1, abs=0.1)


def test_auto_finds_no_terms_in_the_summaries_of_small_levels():
    data = places(np.random.default_rng(5), 4000, 2, levels=700)
    found = chd.fit("y ~ d | .", data.assign(y=data.y + 2 * data.x1.abs())).details["terms"]
    assert found["y"] and not [term for terms in found.values() for term in terms if "fit of" in term]


def test_a_dense_matrix_is_its_columns():
    data = chd.datasets.simulate("A", 300, 8)
    data.loc[3, "x2"], data.loc[:2, "x5"] = np.nan, 999
    as_matrix = {"y": data.y, "d": data.d, "e": data.filter(like="x").to_numpy()}
    for method, options in (("lasso_aipw", {}), ("ols", {}), ("double_selection", {"absorb": "g"})):
        groups = {"g": np.arange(300) % 7} if options else {}
        result = chd.fit("y ~ d | e", as_matrix | groups, method, **options)
        assert_same(result, chd.fit("y ~ d | .", data.assign(**groups), method, **options))
        assert result.nobs == 299


def test_products_with_a_matrix_are_named_and_multiplied_out():
    codes = DATA["codes"][:, :60]
    design = chd.fit("y ~ d | sex:codes + codes:age", DATA | {"codes": codes}, "lasso_aipw").design
    third = codes[:, [3]].toarray()[:, 0]
    for name, values in {"sex[m]:codes[3]": third * (DATA["sex"] == "m"), "codes[3]:age": third * DATA["age"]}.items():
        assert design.in_own_units(design.names.index(name)) == pytest.approx(values[design.rows], abs=1e-9)


def test_verbs_read_a_sparse_design(tmp_path, monkeypatch):
    result, expected = both_ways(monkeypatch, FORMULA, DATA, "lasso_aipw")
    result.save(tmp_path / "fit")
    result = chd.load(tmp_path / "fit")
    assert result.balance().to_numpy() == pytest.approx(expected.balance().to_numpy(), abs=1e-6, nan_ok=True)
    for verb in (lambda r: r.table_one(), lambda r: r.policy(1), lambda r: r.group_effects("codes[0]")):
        assert str(verb(result)) == str(verb(expected))
    rule = result.policy(1, on=["codes[0]"], cost=float(result.params.iloc[0]))
    assert rule.predict(DATA).equals(rule.predict())
    assert "codes[0]" in str(result.table_one()) and "codes[299]" not in str(result.table_one())
    with pytest.raises(chd.CausalError, match=r"is a matrix.*codes\[0\]"):
        result.group_effects("codes")


def test_scikit_learners_get_sparse_columns_in_their_own_units():
    seen = []

    class Watched(Ridge):
        def fit(self, X, y, sample_weight=None):
            seen.append(X)
            return super().fit(X, y, sample_weight)

    chd.fit(FORMULA, DATA, "dml", outcome_learner=Watched(10), propensity_learner=LogisticRegression(C=0.1), n_jobs=1)
    assert all(sparse.issparse(x) for x in seen)
    assert set(seen[0][:, 1:].data.round(9)) == {1}


def test_rare_codes_draw_no_refusal_or_note_and_do_not_separate():
    sure = np.zeros((N, 20))
    sure[np.flatnonzero(DATA["d"])[:300], np.arange(300) // 15] = 1  # each in 15 rows, all of them treated
    data = DATA | {"sure": sparse.csr_array(sure[:, :2])}
    result = chd.fit(FORMULA + " + sure", data, "lasso_aipw", keep="sure")
    assert not [note for note in result.notes if note.startswith("Overlap")]
    assert result.details["propensity"].max() < 0.999
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0]


def test_a_common_code_that_an_arm_lacks_is_still_refused():
    hole = (DATA["d"] == 1) & (np.arange(N) < N / 3)
    result = follow(FORMULA + " + hole", DATA | {"hole": hole}, "lasso_aipw", match="hole = 1")
    assert result.nobs == N - hole.sum()


def test_a_method_that_needs_every_cell_says_how_much_and_who_does_not(monkeypatch):
    data = claim_arrays(np.random.default_rng(1), 20_000, 1000, 5)
    monkeypatch.setattr(limits, "usable_memory", lambda: 2**27)
    with pytest.raises(chd.CausalError, match=r"causal_forest needs every cell.* 0\.1 GB.*lasso_aipw.* Try: "):
        chd.fit(FORMULA, data, "causal_forest")
    assert abs(chd.fit(FORMULA, data, "lasso_aipw").params.iloc[0] - 1) < 0.1


@pytest.mark.parametrize(
    ("formula", "codes", "message"),
    [
        ("codes ~ d | age", DATA["codes"], "'codes' is a matrix, which can be only a control"),
        ("y ~ d | log1p(codes)", DATA["codes"], "'codes' is a matrix, which can be only a control"),
        (FORMULA, DATA["codes"].T, "'codes' has 300 values, and the data have 1,500 rows"),
        (FORMULA, DATA["codes"] * 1j, "complex128 values"),
        (FORMULA, DATA["codes"] * np.inf, r"'codes\[0\]' has infinite"),
        (FORMULA, pd.Series(np.where(np.arange(N) < 99, 1, np.nan), dtype="Sparse[float]"), r"data.fillna\(0\)"),
    ],
)
def test_bad_matrices_are_named(formula, codes, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.fit(formula, DATA | {"codes": codes}, "lasso_aipw")


def test_a_large_factor_gives_the_coefficient_of_fixed_effects():
    data = places(np.random.default_rng(2), 3000, levels=250)
    result = chd.fit("y ~ d | .", data, "double_selection")
    x = np.column_stack([data.d, data.filter(like="x"), pd.get_dummies(data.place)]).astype(float)
    assert result.params.iloc[0] == pytest.approx(np.linalg.lstsq(x, data.y)[0][0], abs=1e-5)
    assert result.bse.iloc[0] == pytest.approx(chd.fit("y ~ d | .", data, "ols", absorb="place").bse.iloc[0], rel=0.03)


@pytest.mark.parametrize("effects", ["dense", "sickness"])
def test_many_small_confounders_are_adjusted_for(effects):
    data = claim_arrays(np.random.default_rng(3), 12_000, 1500, effects=effects)
    result, paper = (chd.fit(FORMULA, data, "lasso_aipw", published=published) for published in (False, True))
    assert abs(result.params.iloc[0] - 1) < 2.5 * result.bse.iloc[0] < abs(paper.params.iloc[0] - 1)
