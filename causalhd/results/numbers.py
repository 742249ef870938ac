"""How numbers are written in tables and plots."""

import math


def number(value: float, unit: float = math.nan) -> str:
    """With enough decimals to show three or four digits of `unit`, usually the standard error."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if not math.isfinite(unit) or unit == 0:
        unit = value or 1
    decimals = max(2 - math.floor(math.log10(abs(unit))), _least_decimals(abs(unit)))
    text = f"{value:.{decimals}f}"
    return text if len(text) <= 10 else f"{value:.3e}"


def _least_decimals(unit: float) -> int:
    for below, decimals in ((1, 4), (10, 3), (1000, 2)):
        if unit < below:
            return decimals
    return 0


def statistic(value: float) -> str:
    if math.isnan(value):
        return ""
    if abs(value) < 1000:
        return f"{value:.3f}"
    return f"{value:.0f}" if abs(value) < 1e6 else f"{value:.0e}"
