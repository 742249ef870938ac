"""A fit's formula with no controls."""

from causalhd.design.design import Design


def without_controls(design: Design) -> dict[str, object]:
    """The remedy that leaves every control out."""
    names = design.outcome, design.treatment.name
    outcome, treatment = (
        f"`{name}`" if name in design.variables and not name.isidentifier() else name for name in names
    )
    return {"formula": f"{outcome} ~ {treatment}", "keep": None}
