"""Running the call that a refusal ends with."""

import pytest

import causalhd as chd


def follow(formula, data, *method, match=None, **options):
    """The result of the call that is suggested when this one is refused."""
    with pytest.raises(chd.CausalError, match=match) as refusal:
        chd.fit(formula, data, *method, **options)
    _, offered, call = str(refusal.value).rpartition(" Try: ")
    assert offered, f"No call ends: {refusal.value}"
    return eval(call, {"chd": chd, "data": data, **options})
