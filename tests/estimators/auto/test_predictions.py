import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalhd as chd
from causalhd.learners.search.averaging import _RUNNER_UP_CHANCES, _VARIANCES, _scan
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.terms import raw
from causalhd.matrices import dense
from causalhd.solvers.sample import Sample


def draw(kind, n=1500, seed=0):
    """The data, and each row's true effects."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 6))
    data = pd.DataFrame(x, columns=list("abcefg")).assign(site=rng.choice(list("pqr"), n))
    latent, noise = 0.6 * x[:, 0] + rng.logistic(size=n), rng.standard_normal(n)
    base, effect = x[:, 0] + np.abs(x[:, 1]), 1 + 1.5 * (x[:, 2] > 0.3) + 0.7 * x[:, 3] * (data.site == "p").to_numpy()
    if kind == "linear":
        base, effect = x[:, 0] + x[:, 1], 1 + 0.5 * x[:, 1]
    if kind == "index":
        index = x @ [0.4, 0.4, 0.3, 0.3, 0.2, 0.2]
        base, effect = 2 * np.exp(index), index - 2 * np.exp(index)
    if kind == "arms":
        d = np.digitize(latent, [-0.7, 0.7])
        effects = np.column_stack([effect, x[:, 4]])
        return data.assign(d=np.array(list("ABC"))[d], y=base + (d == 1) * effect + (d == 2) * x[:, 4] + noise), effects
    d = 1 * (latent > 0)
    if kind == "binary":
        chances = expit(base - 2), expit(base - 2 + effect)
        event = rng.random(n) < np.choose(d, chances)
        return data.assign(d=d, y=1 + 2 * event), 2 * (chances[1] - chances[0])[:, None]
    return data.assign(d=d, y=base + d * effect + noise), effect[:, None]


@pytest.mark.parametrize("kind", ["steps", "linear", "index", "arms", "binary"])
def test_new_rows_get_accurate_effects_and_intervals_that_cover(kind):
    (new, truth), errors, covered, lengths = draw(kind, 500, 99), [], [], []
    for seed in range(4):
        result = chd.fit("y ~ d | .", draw(kind, 4000 if kind == "binary" else 1500, seed)[0])
        prediction = result.get_prediction(new)
        limits = prediction.conf_int().to_numpy()
        errors.append(np.mean((np.reshape(result.predict(new).to_numpy(), truth.shape) - truth) ** 2))
        covered.append(np.mean((limits[:, ::2] < truth) & (truth < limits[:, 1::2])))
        lengths.append(np.mean(limits[:, 1::2] - limits[:, ::2]))
        assert np.array_equal(prediction.predicted_mean, result.predict(new))
    assert np.mean(errors) < 0.3 * truth.var(axis=0).mean()  # of what one average for everyone would leave
    assert np.mean(covered) > 0.9
    assert np.mean(lengths) < 3 * truth.std()


def test_it_predicts_where_the_average_needed_no_search():
    data, truth = draw("linear")
    result = chd.fit("y ~ d | .", data)
    assert result.details["terms"] == {}
    assert np.corrcoef(result.predict(), truth[:, 0])[0, 1] > 0.9


def test_predictions_follow_the_rows_and_not_their_order_units_or_labels(tmp_path):
    data = draw("index", 600)[0]
    result = chd.fit("y ~ d | .", data)
    result.save(tmp_path / "before")
    expected = result.get_prediction().summary_frame()
    changed = data.assign(y=7 - 30 * data.y, b=100 - 5 * data.b, d=1 - data.d).sample(frac=1, random_state=0)
    other = chd.fit("y ~ d | .", changed[changed.columns[::-1]]).get_prediction().summary_frame().sort_index()
    pd.testing.assert_frame_equal(other, 30 * expected, rtol=1e-4)
    loaded = chd.load(tmp_path / "before")
    pd.testing.assert_frame_equal(loaded.get_prediction(data.drop(columns=["y", "d"])).summary_frame(), expected)
    gaps = result.get_prediction(data.iloc[:3].assign(a=[np.nan, 0, 1e6])).summary_frame()
    assert gaps.isna().all(axis=1).tolist() == [True, False, False]
    assert abs(gaps["mean"].iloc[2]) < 2 * expected["mean"].abs().max()  # a control is held to the range that was seen


def test_intervals_allow_for_clusters():
    data = draw("linear", 3000)[0].assign(school=np.arange(3000) % 60)
    data = data.assign(d=data.school % 2, y=data.y + np.random.default_rng(1).standard_normal(60)[data.school])
    by_row, by_school = (chd.fit("y ~ d | a + b + c", data, cluster=name) for name in (None, "school"))
    assert by_school.get_prediction().se_mean.min() > 0.9 * by_school.bse["d"] > 3 * by_row.bse["d"]


def test_scores_are_summed_within_clusters_that_span_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    x, scores, clusters = rng.standard_normal((3000, 3)), rng.standard_normal(3000), rng.integers(7, size=3000)
    columns = Columns(Sample(x, None, clusters))
    totals = pd.DataFrame((columns.matrix(raw(range(3))) - 1) * scores[:, None]).groupby(clusters).sum().to_numpy()
    monkeypatch.setattr(dense, "_BLOCK", 1)
    assert columns.score_products(raw(range(3)), np.ones(3), scores) == pytest.approx(totals.T @ totals)


def test_the_scans_visit_each_model_as_often_as_its_posterior_says():
    gram, rng = np.array([[1, 0.8, 4], [0.8, 1, 3.6], [4, 3.6, 100]]), np.random.default_rng(0)
    prior, exact = np.log(_RUNNER_UP_CHANCES), np.zeros((len(_VARIANCES),) * 2)
    for pair in np.ndindex(exact.shape):  # the scores are normal, with a covariance that each model implies
        covariance = gram[:2, :2] + gram[:2, :2] @ np.diag(_VARIANCES[[*pair]]) @ gram[:2, :2]
        deviance = np.linalg.slogdet(covariance)[1] + gram[2, :2] @ np.linalg.solve(covariance, gram[2, :2])
        exact[pair] = np.exp(prior[[*pair]].sum() - deviance / 2)
    held, visits = np.zeros(2, dtype=np.int64), np.zeros_like(exact)
    for chances in prior + rng.gumbel(size=(40_000, 2, len(prior))):
        _scan(gram, held, _VARIANCES, np.ones(2), chances, 0)
        visits[*held] += 1
    assert visits / visits.sum() == pytest.approx(exact / exact.sum(), abs=0.03)


def test_ranked_groups_use_the_model_on_rows_that_it_has_not_seen():
    data, truth = draw("steps", 3000)
    groups = chd.fit("y ~ d | .", data).ranked_groups(2).params
    assert groups.iloc[1] - groups.iloc[0] > 1
    noise = chd.fit("y ~ d | .", data.assign(y=data.y - data.d * truth[:, 0])).ranked_groups(2)
    assert abs(noise.params.iloc[1] - noise.params.iloc[0]) < 3 * np.hypot(*noise.bse)


def test_groups_cut_from_its_own_predictions_are_refused():
    result = chd.fit("y ~ d | .", draw("index", 600)[0])
    with pytest.raises(chd.CausalError, match="own predictions"):
        result.group_effects(pd.qcut(result.predict(), 3))
    assert result.plot_kinds()[0] == "effects" and "heterogeneity" in result.plot_kinds()


@pytest.mark.parametrize(
    ("formula", "options", "method"),
    [
        ("y ~ d | a + b + c", {"estimand": "coefficient"}, "auto"),
        ("y ~ e | a + b + c", {}, "causal_forest"),
        ("y ~ d | a + b + c | z", {}, "causal_forest"),
    ],
)
def test_a_fit_without_a_model_of_the_effect_names_one_that_has(formula, options, method):
    data = draw("linear", 400)[0]
    data["z"] = np.where(data.g > 1, 1 - data.d, data.d)
    with pytest.raises(chd.CausalError, match="no model of the conditional effect") as refusal:
        chd.fit(formula, data, **options).predict()
    call = str(refusal.value).partition("Try: ")[2]
    assert ("causal_forest" in call) == (method == "causal_forest")
    assert eval(call, {"chd": chd, "data": data}).notna().all()


def test_one_wild_value_of_a_control_costs_no_accuracy():
    data, truth = draw("steps")
    wild = data.assign(a=data.a.where(data.index != 5, 1e7))
    clean, spoilt = (chd.fit("y ~ d | .", own) for own in (data, wild))
    assert np.std(spoilt.predict() - truth[:, 0]) < 1.3 * np.std(clean.predict() - truth[:, 0])
    pd.testing.assert_frame_equal(spoilt.get_prediction(wild).conf_int(), spoilt.get_prediction().conf_int())


def test_rows_that_lack_an_arm_rank_nobody():
    result = chd.fit("y ~ d | .", draw("linear", 300)[0])
    assert not result.estimate.predict.learnt_from(result.design.d == 0).any()


def test_wild_values_of_a_modifier_do_not_bend_the_dose_curve():
    rng = np.random.default_rng(0)
    a, b, d, noise = rng.standard_normal((4, 1500))
    data = pd.DataFrame({"y": d * (1 + b) + a + noise, "d": d, "a": a, "b": b})
    wild = data.assign(b=data.b.where(data.index > 1, 999))
    clean, spoilt = (chd.fit("y ~ d | a + b", own).dose_response([-1, 0, 1]) for own in (data, wild))
    assert (np.abs(spoilt.params - clean.params) < clean.bse).all()
    assert (spoilt.bse < 1.2 * clean.bse).all()
