"""The tidy designs A to G, and untidy ones at the size that they draw for themselves."""

from benchmarks.coverage import named


def cells(label, design, **features):
    binary = named(label, design, **features)
    continuous = named(f"{label}, continuous", design, treatment="continuous", **features)
    for setting, method in ((continuous, "double_selection"), (binary, "lasso_aipw")):
        yield from (setting.cell(method), setting.cell(method, published=True))
    yield binary.cell("arb")


ROWS = [
    *(cell for design in "ABCDEFG" for cell in cells(design, design)),
    *(cell for number in range(1501, 1504) for cell in cells(f"untidy ({number})", "untidy", number=number)),
]
