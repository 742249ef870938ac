import numpy as np
import pytest

import causalhd as chd
from tests import reference

DATA = reference.data("narrow").assign(high=lambda t: np.where(t.x2 > 0, "yes", "no"), w=lambda t: 1 + t.x3.abs())


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_in_a_saturated_model_they_are_the_separate_fits(estimand, options):
    options = options | {"estimand": estimand, "published": True}
    groups = chd.fit("y ~ d | high", DATA, "aipw", **options).group_effects("high")
    apart = [chd.fit("y ~ d", part, "aipw", **options) for _, part in DATA.groupby("high")]
    params, errors = (np.array([getattr(fit, name)["d"] for fit in apart]) for name in ("params", "bse"))
    assert list(groups.params.index) == ["high = no", "high = yes"]
    assert groups.params.to_numpy() == pytest.approx(params)
    assert groups.bse.to_numpy() == pytest.approx(errors)
    assert groups.equality.statistic == pytest.approx(np.diff(params)[0] ** 2 / (errors**2).sum())


def test_quartiles_recover_the_known_trend_and_average_to_the_whole():
    data = chd.datasets.simulate("A", 4000, 10)
    result = chd.fit("y ~ d | .", data)
    groups = result.group_effects("x2")
    truth = 1 + 0.5 * np.array([-1.271, -0.325, 0.325, 1.271])  # the means of a normal's quarters
    assert (np.abs(groups.params - truth) < 3 * groups.bse).all()
    assert np.average(groups.params, weights=groups.sizes) == pytest.approx(result.params["d"])
    assert groups.equality.pvalue < 1e-6
    assert groups.params.equals(result.group_effects(data.x2.sample(frac=1, random_state=0)).params)
    assert (groups.conf_int(joint=True)[0] < groups.conf_int()[0]).all()


def test_refusals():
    result = chd.fit("y ~ d | x1 + x2", DATA, cluster="cluster")
    for by, message in (
        ("x9", "not a control"),
        (DATA.x1 > 2.3, "where x1 = 1"),
        (DATA.cluster < 3, "clusters"),
        (DATA.y, "outcome"),
        (DATA.d, "has 0 rows"),
        (DATA.high.iloc[:50], "index"),
    ):
        with pytest.raises(chd.CausalError, match=message):
            result.group_effects(by)
    with pytest.raises(chd.CausalError, match="no score"):
        chd.fit("y ~ d | x1", DATA, "ipw").group_effects("x1")
