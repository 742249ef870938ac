import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd import CausalError
from tests.solvers.test_policy_tree import brute_force

matplotlib.use("agg")
FORMULA = "y ~ d | age + income + region + owner"


def experiment(n=2000, size=2.0, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.integers(20, 70, n), "income": rng.lognormal(10, 0.5, n)}, np.arange(n) + 7)
    data = data.assign(region=rng.choice(["north", "south", "west"], n), owner=rng.integers(2, size=n))
    data = data.assign(d=rng.integers(2, size=n), effect=size * ((data.age <= 40) & (data.region == "south")))
    return data.assign(y=data.d * data.effect + data.owner + rng.normal(size=n) / 2)


@pytest.mark.parametrize("method", ["auto", "lasso_aipw", "dml", "causal_forest"])
def test_the_rule_is_found_and_valued(method):
    data = experiment()
    result = chd.fit(FORMULA, data, method, estimand="ate")
    policy = result.policy(cost=1)
    treated = policy.rules[policy.rules.arm == 1].sort_values("rows").rule
    assert set(treated.iloc[-1].split(" and ")) == {"age <= 40", "region = south"}
    assert (policy.predict() == (data.effect > 0)).mean() > 0.99  # the spare cut may pick out a few lucky rows
    assert policy.predict(data.drop(columns=["y", "d"])).equals(policy.predict())
    gain = (data.effect - 1).clip(0).mean()
    truth = [gain, gain - (data.effect.mean() - 1), data.effect.mean() - 1]
    assert (np.abs(policy.value.params - truth) < 3 * policy.value.bse).all()
    assert policy.value.params.iloc[2] == pytest.approx(result.params.iloc[0] - 1)
    assert policy.value.bse.iloc[2] == pytest.approx(result.bse.iloc[0], rel=0.02)


def test_the_printed_rules_are_the_best_for_weighted_scores_of_three_arms():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"a": rng.normal(size=90), "b": rng.normal(1e6, 3, 90), "w": rng.uniform(1, 3, 90)})
    data = data.assign(d=np.resize(["none", "letter", "visit"], 90), y=rng.normal(size=90))
    result = chd.fit("y ~ C(d, Treatment('none')) | a + b", data, "farrell", weights="w")
    policy = result.policy(cost={"visit": 0.2}, maximize=False)
    rewards = pd.DataFrame(-result.scores().to_numpy() - [0, 0.2], columns=["letter", "visit"]).assign(none=0.0)
    rewards = rewards.mul(data.w, axis=0)
    total = sum(rewards[arm][data.eval(rule)].sum() for rule, arm in zip(policy.rules.rule, policy.rules.arm))
    assert total == pytest.approx(brute_force(data[["a", "b"]].to_numpy(), rewards.to_numpy(), 2))
    assert len(policy.value.params) == 5


def test_noise_shows_no_gain():
    fits = [chd.fit(FORMULA, experiment(300, 0, seed), "aipw") for seed in range(30)]
    t = np.array([result.policy().value.tvalues.iloc[0] for result in fits])
    assert abs(t.mean()) < 3 / np.sqrt(len(t))


def test_a_rule_that_treats_everyone_gains_nothing_over_doing_so():
    data = experiment(300)
    policy = chd.fit(FORMULA, data).policy(cost=-100)
    assert policy.rules.rule.tolist() == ["everyone"]
    assert policy.value.conf_int().loc["rule - treating everyone"].tolist() == [0, 0]
    assert policy.predict({"age": [1, 2]}).tolist() == [1, 1]
    assert "everyone" in str(policy)


def test_missing_values_follow_the_printed_rule():
    data = experiment()
    policy = chd.fit(FORMULA, data).policy(cost=1, on="age + region")
    assert policy.predict({"age": [np.nan, 30], "region": ["south", "south"]}).isna().tolist() == [True, False]
    with pytest.raises(CausalError, match="never saw"):
        policy.predict({"age": [30], "region": ["South"]})
    data["income"] = data.income.where(data.effect == 0)
    policy = chd.fit(FORMULA, data, "causal_forest", num_trees=200).policy(1, 1, on="income")
    assert policy.rules.rule.tolist() == ["income is known", "income is missing"]
    assert policy.predict(data).tolist() == data.income.isna().astype(int).tolist()


def test_coarse_cuts_are_noted():
    policy = chd.fit(FORMULA, experiment()).policy(3, 1, cuts=4)
    assert "4 quantiles of age, income" in " ".join(policy.notes)


@pytest.mark.parametrize(
    "options", [{"depth": 0}, {"depth": 4}, {"cost": np.nan}, {"cost": {2: 1}}, {"on": "y"}, {"maximize": "no"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(CausalError):
        chd.fit(FORMULA, experiment(300)).policy(**options)


def test_ranked_groups_find_what_is_there_and_no_more():
    groups = chd.fit(FORMULA, experiment()).ranked_groups()
    assert groups.sizes.tolist() == [400] * 4
    assert groups.tvalues.iloc[-1] > 5 > 3 > groups.tvalues.iloc[:-1].abs().max()
    assert chd.fit(FORMULA, experiment(size=0)).ranked_groups().equality.pvalue > 0.01


def test_the_qini_curve_is_a_line_from_no_one_to_everyone():
    rate = chd.fit(FORMULA, experiment()).rank_average_effect()
    shares = rate.curve.params.index.to_numpy()
    assert rate.tvalues.min() > 4
    ax = rate.plot()
    expected = np.column_stack([[0, *shares, 1], [0, *(shares * rate.curve.params), 0]])
    assert ax.lines[-1].get_xydata() == pytest.approx(expected)
    plt.close(ax.figure)


def dosed(n=2000, confounding=0.5):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    data["d"] = confounding * (data.a + data.b**2 - 1) / 2 + rng.normal(size=n)
    return data.assign(y=np.sin(2 * data.d) + data.d * data.a + 2 * data.b**2 + rng.normal(size=n))


def test_the_band_holds_a_curve_that_bends_and_varies():
    curve = chd.fit("y ~ d | a + b + c", dosed()).dose_response()
    doses, band = curve.params.index.to_numpy(), curve.conf_int(joint=True)
    assert ((band[0] < np.sin(2 * doses) + 2) & (np.sin(2 * doses) + 2 < band[1])).all()
    assert band[0].max() - band[1].min() > 1  # it shows over half of the wave's height
    assert (band[1] > curve.conf_int()[1]).all()
    ax = curve.plot()
    assert ax.lines[-1].get_xdata().tolist() == doses.tolist()
    plt.close(ax.figure)


def test_a_few_doses_without_controls_give_their_means():
    data = dosed().assign(d=lambda t: 10 * t.d.clip(-1, 2).round(), w=lambda t: 1 + t.c**2)
    means = (data.y * data.w).groupby(data.d).sum() / data.w.groupby(data.d).sum()
    curve = chd.fit("y ~ d", data, weights="w").dose_response()
    assert curve.params.to_dict() == pytest.approx(means.to_dict())
    assert curve.t_test([[-1, 1, 0, 0]]).effect == pytest.approx(means[0] - means[-10])


def test_only_supported_doses_are_given():
    data = dosed()
    with pytest.raises(CausalError, match="near 5"):
        chd.fit("y ~ d | a + b", data).dose_response([0, 5])
    with pytest.raises(CausalError, match="No range"):
        chd.fit("y ~ d | a + b", data.assign(d=data.d + 8 * data.a)).dose_response()
    curve = chd.fit("y ~ d | a + b", data.assign(d=data.d + 20 * np.sign(data.c))).dose_response()
    assert np.abs(curve.params.index).min() > 15
    assert len(curve.gaps) == 1


def test_each_verb_refuses_the_other_kind_of_treatment():
    with pytest.raises(CausalError, match="continuous"):
        chd.fit(FORMULA, experiment(300)).dose_response()
    with pytest.raises(CausalError, match="dose_response"):
        chd.fit("y ~ d | a", dosed(300)).policy()
    with pytest.raises(CausalError, match="another assumption"):
        chd.fit("y ~ d | a | z", dosed(300).assign(z=lambda t: t.d + t.c)).dose_response()


def test_they_save_and_load(tmp_path):
    data = experiment()
    result = chd.fit(FORMULA, data)
    made = [
        result.policy(cost=1),
        result.rank_average_effect("age").qini,
        chd.fit("y ~ d | a", dosed()).dose_response(),
    ]
    for k, own in enumerate(made):
        own.save(tmp_path / str(k))
        assert repr(chd.load(tmp_path / str(k))) == repr(own)
    assert chd.load(tmp_path / "0").predict(data).equals(made[0].predict())
