import pytest

from causalhd import CausalError
from causalhd.formula.constraints import linear_constraints

EVENT_TIMES = [-2, 0, 1, 2]


@pytest.mark.parametrize(
    ("text", "row", "value"),
    [
        ("-2 = 0", [1, 0, 0, 0], 0),
        ("0 = 0", [0, 1, 0, 0], 0),
        ("1 = 0.5", [0, 0, 1, 0], 0.5),
        ("1 - 0 = 0", [0, -1, 1, 0], 0),
        ("1 -2 = 0", [0, 0, 1, -1], 0),
        ("1 - -2 = 0", [-1, 0, 1, 0], 0),
        ("(0 + 1) / 2 = 3", [0, 0.5, 0.5, 0], 3),
        ("`1` = `2`", [0, 0, 1, -1], 0),
        ("2 * `1` - `-2` = 2", [-1, 0, 2, 0], 2),
    ],
)
def test_effects_labelled_by_numbers(text, row, value):
    matrix, values, _ = linear_constraints(text, EVENT_TIMES)
    assert (matrix.tolist(), values.tolist()) == ([row], [value])


@pytest.mark.parametrize(("text", "message"), [("1 = 2", "could be a number"), ("1 - -1 = 0", "No effect is labelled")])
def test_a_number_that_could_mean_two_things_is_refused(text, message):
    with pytest.raises(CausalError, match=message):
        linear_constraints(text, EVENT_TIMES)


@pytest.mark.parametrize(("text", "value"), [("d = -1e-3", -0.001), ("d = 2 * -.5", -1), ("d = 1234567.5", 1234567.5)])
def test_constants(text, value):
    _, values, labels = linear_constraints(text, ["d"])
    assert (values.tolist(), labels) == ([value], [f"d = {value}"])
