"""The first six estimators on the tidy designs A to G and on randomly drawn untidy ones."""

from functools import partial

from benchmarks.coverage import Cell
from causalhd.datasets import simulate

UNTIDY = range(100, 106)  # no default was tuned on these
SELECTION = {"method": "double_selection"}


def continuous(design, **features):
    return partial(simulate, design, treatment="continuous", **features)


ROWS = [
    *(
        Cell(f"double_selection{label}", name, continuous(name), SELECTION | options, 600)
        for label, options in (
            (", c=1.1, no top-up", {"c": 1.1, "top_up": False}),
            (", no top-up", {"top_up": False}),
            ("", {}),
        )
        for name in "ABCDEFG"
    ),
    *(
        Cell(f"lasso_aipw{label}", name, name, {"method": "lasso_aipw"} | options, 600)
        for label, options, names in (
            (", published", {"published": True}, "ACG"),
            (", no top-up", {"top_up": False}, "ABCDEFG"),
            ("", {}, "ACF"),
        )
        for name in names
    ),
    *(
        Cell(label, f"untidy {number}", design, arguments, 500)
        for number in UNTIDY
        for label, design, arguments in (
            ("double_selection, no top-up", continuous("untidy", number=number), SELECTION | {"top_up": False}),
            ("double_selection", continuous("untidy", number=number), SELECTION),
            ("lasso_aipw", partial(simulate, "untidy", number=number), {"method": "lasso_aipw"}),
        )
    ),
    *(
        Cell(
            f"{method} {estimand}",
            "A, 600 x 8",
            partial(simulate, "A", 600, 8),
            {"method": method, "estimand": estimand},
        )
        for method in ("regression", "ipw", "aipw")
        for estimand in ("ate", "att")
    ),
]
