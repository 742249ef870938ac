"""Running the call that a refusal ends with."""

import pytest

import causalhd as chd


def follow(formula, data, *method, match=None, **options):
    """The result of the call that is suggested when this one is refused."""
    with pytest.raises(chd.CausalError, match=match) as refusal:
        chd.fit(formula, data, *method, **options)
    return pasted(str(refusal.value), data, **options)


def pasted(message, data, **options):
    """The result of the call that ends a message."""
    _, offered, call = message.rpartition(" Try: ")
    assert offered, f"No call ends: {message}"
    return eval(call, {"chd": chd, "data": data, **options})
