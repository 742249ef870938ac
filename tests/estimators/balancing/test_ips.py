"""The integrated propensity score on many rows, and where only one arm has overlap."""

import numpy as np
import pytest

import causalhd as chd
from causalhd.estimators.balancing import kernels


def test_the_low_rank_kernel_is_the_kernel():
    rng, rows = np.random.default_rng(0), np.arange(8000)
    x, right = rng.normal(size=(len(rows), 3)), rng.normal(size=(100, 2))
    u = kernels.ndtr(x * np.sqrt(1 - 1 / len(x)))
    exact = np.exp(-((u[:300, None] - u[-100:]) ** 2).sum(axis=2) / 2)
    found = kernels.exponential(x, np.full(len(x), 1 / len(x)))(rows[:300], rows[-100:])(right)
    assert found == pytest.approx(exact @ right, abs=1e-4)


def test_it_recovers_the_job_training_experiment():
    data = chd.datasets.load("nsw_cps")
    result = chd.fit("re78 ~ treat | .", data, "ips", estimand="att")
    assert abs(result.params.iloc[0] - 1794) < result.bse.iloc[0] < 800
    odds = result.details["propensity"] / (1 - result.details["propensity"])
    assert odds[data.treat == 0].sum() == pytest.approx(data.treat.sum())


@pytest.mark.parametrize("augment", [True, False])
def test_the_atc_is_the_att_of_the_other_arm(augment):
    data = chd.datasets.simulate("A", 500, 4)
    atc = chd.fit("y ~ d | .", data, "ips", estimand="atc", augment=augment)
    att = chd.fit("y ~ d | .", data.assign(d=1 - data.d), "ips", estimand="att", augment=augment)
    assert [-att.params.iloc[0], att.bse.iloc[0]] == pytest.approx([atc.params.iloc[0], atc.bse.iloc[0]], rel=1e-4)
