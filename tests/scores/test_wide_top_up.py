import pytest

import causalhd as chd
from causalhd.scores import top_up


@pytest.mark.parametrize("seed", range(8))
def test_the_dual_reaches_the_primals_optimum_with_few_rows_and_correlated_columns(seed, monkeypatch):
    data = chd.datasets.simulate("untidy", number=1008, n=200, p=300, seed=seed)
    by_rows = chd.fit("y ~ d | .", data, "lasso_aipw", estimand="atc")

    def by_columns(program):
        (fit,) = program.refits
        return program.by_columns(program.sample.moments(fit))

    monkeypatch.setattr(top_up._Program, "by_rows", by_columns)
    expected = chd.fit("y ~ d | .", data, "lasso_aipw", estimand="atc")
    assert by_rows.params.iloc[0] == pytest.approx(expected.params.iloc[0], abs=1e-5)
