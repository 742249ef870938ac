"""Any frame and formula end in a finite answer or a `CausalError`, and leave the frame alone."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from tests.contract.cases import FIRST_CASES, every

COLUMNS = {
    "normal": lambda rng, n: rng.standard_normal(n),
    "heavy": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "huge": lambda rng, n: 1e15 + 1e9 * rng.standard_normal(n),
    "tiny": lambda rng, n: 1e-60 * rng.standard_normal(n),
    "coin": lambda rng, n: rng.random(n) < 0.5,
    "rare": lambda rng, n: np.int8(rng.random(n) < 0.04),
    "one row": lambda rng, n: np.eye(n)[0],
    "counts": lambda rng, n: rng.poisson(0.7, n).astype("uint8"),
    "mostly zero": lambda rng, n: rng.lognormal(5, 2, n) * (rng.random(n) < 0.2),
    "constant": lambda rng, n: np.full(n, 0.1),
    "gaps": lambda rng, n: pd.array(np.where(rng.random(n) < 0.2, None, rng.integers(0, 9, n)), dtype="Int64"),
    "text": lambda rng, n: rng.choice(["a", "b", "c <", None], n, p=[0.6, 0.3, 0.05, 0.05]),
    "unused level": lambda rng, n: pd.Categorical(rng.choice(["u", "v"], n), ["w", "v", "u"]),
}
TERMS = ["a", "b", "c", "a:b", "a*c", "C(c)", "I(b**2)", "poly(a, 2)", "I(a > b)", "scale(c)", "(a + b + c)**2", "x1:c"]


@every(among=FIRST_CASES)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10**6),
    share=st.sampled_from([1, 1, 0.3, 0.1]),
    kinds=st.lists(st.sampled_from(list(COLUMNS)), min_size=3, max_size=3),
    outcome=st.sampled_from([None, None, None, *COLUMNS]),
    terms=st.lists(st.sampled_from(TERMS), min_size=1, max_size=3),
    extras=st.sets(st.sampled_from(["weights", "cluster", "keep", "absorb", "published", "trim"]), max_size=2),
)
def test_a_finite_answer_or_a_refusal(case, seed, share, kinds, outcome, terms, extras):
    rng = np.random.default_rng(seed)
    data = case.data.iloc[: int(share * len(case.data))]
    n = len(data)
    data = data.assign(**{name: COLUMNS[kind](rng, n) for name, kind in zip("abc", kinds)})
    data = data.assign(w=rng.lognormal(0, 1, n), site=rng.geometric(0.08, n))
    data = data if outcome is None else data.assign(y=COLUMNS[outcome](rng, n))
    formula = case.formula.replace("x1", " + ".join(["x1", *terms]))
    values = {"weights": "w", "cluster": "site", "keep": "a", "absorb": "site", "published": True, "trim": 0.1}
    options = {name: values[name] for name in extras if name in (*case.method.supports, "published", "trim")}
    before = data.copy()
    try:
        result = case.fit(data, formula, **options)
    except chd.CausalError:
        pass
    else:
        assert np.isfinite(result.params).all()
        assert np.isfinite(result.bse).all()
        assert (result.bse > 0).all()
        assert "nan" not in result.summary().as_text().split()
    pd.testing.assert_frame_equal(data, before)
