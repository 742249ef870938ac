"""What all plots share. Colours are Okabe and Ito's, and never the only difference between two series."""

import textwrap
from collections.abc import Iterable

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
_COLOURS = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>P"
_LINES = ("-", "--", "-.", ":")


def colour(k: int) -> str:
    return _COLOURS[k % len(_COLOURS)]


def marker(k: int) -> str:
    return _MARKERS[k % len(_MARKERS)]


def line(k: int) -> str:
    return _LINES[k % len(_LINES)]


def plain(text: object, width: int = 60) -> str:
    """Users' text, wrapped to two lines and never read as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > 2 * width - 6:
        text = f"{text[: width + width // 3]}...{text[-width // 3 :]}"
    return textwrap.fill(text, width).replace("$", r"\$")


def axes(ax: Axes | None, rows: int = 0) -> Axes:
    """The caller's axes, or new ones that are tall enough for `rows` labels."""
    if ax is None:
        height = min(max(1.6 + 0.32 * rows, 2.4), 11) if rows else 4.2
        ax = plt.subplots(figsize=(7, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(ax: Axes, x: str, y: str = "", title: str = "") -> Axes:
    ax.set_xlabel(plain(x))
    ax.set_ylabel(plain(y, 44))
    ax.set_title(plain(title), loc="left", fontsize="medium")
    return ax


def row_labels(ax: Axes, names: Iterable[object]) -> None:
    """From the top down. Past 40 rows only some are named."""
    shown = [plain(name, 34) for name in names]
    step = 1 + (len(shown) - 1) // 40
    ax.set_yticks(range(0, len(shown), step), shown[::step], fontsize="small")
    ax.set_ylim(len(shown) - 0.5, -0.5)


def legend(ax: Axes) -> None:
    ax.legend(fontsize="small", framealpha=0.9, edgecolor="none")
