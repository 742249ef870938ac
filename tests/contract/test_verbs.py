import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

from causalhd import CausalError
from tests.contract.cases import FIRST_CASES, every

matplotlib.use("agg")


@every(among=FIRST_CASES)
def test_every_plot_on_offer_is_drawn_with_labelled_axes(case):
    result = case.baseline()
    for kind in result.plot_kinds():
        figure, ax = plt.subplots()
        assert result.plot(kind, ax=ax) is ax
        assert ax.get_xlabel()
        assert ax.has_data()
        plt.close(figure)
    with pytest.raises(CausalError, match="It offers"):
        result.plot("pie")


@every(lambda case: case.name == "lasso_aipw", among=FIRST_CASES)
def test_names_are_never_read_as_mathematics(case):
    name = r"_$\oops{$ " + "long " * 40
    data = case.data.rename(columns={"d": name, "x1": name + "1", "y": name + "2"})
    result = case.fit(data, f"`{name}2` ~ `{name}` | .")
    for kind in result.plot_kinds():
        figure, image = result.plot(kind).figure, io.BytesIO()
        figure.savefig(image, dpi=30)
        plt.close(figure)
        assert image.tell()


@every(lambda case: case.method.unconfounded)
def test_groups_and_sensitivity_answer_or_refuse(case):
    result = case.baseline()
    if result.estimate.slope is not None and result.estimand not in ("qte", "lqte"):
        groups = result.group_effects(case.data.x3 > 0)
        gaps = groups.params.to_numpy() - np.tile(result.params, 2)
        assert (np.abs(gaps) < 3 * groups.bse).all()
        assert (groups.bse > np.tile(result.bse, 2)).all()
    if "sensitivity" in result.plot_kinds():
        found = result.sensitivity(benchmark=["x1"])
        assert found.ci_lower < found.lower < result.params.iloc[0] < found.upper < found.ci_upper
        assert found.benchmark.cf_y > 0.2
    else:
        with pytest.raises(CausalError, match="no sensitivity analysis"):
            result.sensitivity()


@every(lambda case: "qte" in case.method.estimands, among=FIRST_CASES)
def test_quantile_effects_are_drawn_at_their_quantiles(case):
    result = case.fit(estimand="qte", quantiles=[0.3, 0.6])
    ax = result.plot()
    assert ax.lines[-1].get_xydata().tolist() == [[0.3, result.params.iloc[0]], [0.6, result.params.iloc[1]]]
    plt.close(ax.figure)
