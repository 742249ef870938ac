"""How numbers are written in tables and plots."""

import math


def number(value: float, unit: float = math.nan) -> str:
    """With enough decimals to show three or four digits of `unit`, usually the standard error."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    unit = abs(unit) if math.isfinite(unit) and unit else abs(value) or 1
    decimals = max(0, 2 - math.floor(math.log10(unit)))
    decimals = max(decimals, 4 if unit < 1 else 3 if unit < 10 else 2 if unit < 1000 else 0)
    text = f"{value:.{decimals}f}"
    return text if len(text) <= 10 else f"{value:.3e}"


def statistic(value: float) -> str:
    return (
        ""
        if math.isnan(value)
        else f"{value:.3f}"
        if abs(value) < 1000
        else f"{value:.0f}"
        if abs(value) < 1e6
        else f"{value:.0e}"
    )
