"""A table of models as text, LaTeX, HTML and CSV. Users' text is escaped in each."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from causalhd.results.escaping import as_csv, latex, one_line


@dataclass(frozen=True)
class Cell:
    text: str
    is_number: bool = False  # our own digits, and never a user's text
    stars: int = 0

    def __str__(self) -> str:
        return one_line(self.text) + "*" * self.stars


@dataclass(frozen=True, repr=False)
class ModelTable:
    """Print it, show it in a notebook, or call `as_text`, `as_latex`, `as_html` or `as_csv`."""

    header: Sequence[str]
    sections: Sequence[Sequence[Sequence[Cell]]]  # of rows; a rule is drawn between two
    notes: Sequence[str]

    def _blocks(self) -> list[Sequence[Sequence[Cell]]]:
        return [[[Cell(text) for text in self.header]], *self.sections]

    def as_text(self) -> str:
        """As a prompt shows it."""
        rows = [row for block in self._blocks() for row in block]
        widths = [max(len(str(cell)) + cell.stars for cell in column) for column in zip(*rows)]

        def line(row: Sequence[Cell]) -> str:
            # Padding as wide as the stars keeps the digits in the middle.
            cells = [f"{' ' * cell.stars + str(cell):^{width}}" for cell, width in zip(row[1:], widths[1:])]
            return "  ".join([str(row[0]).ljust(widths[0]), *cells]).rstrip()

        width = sum(widths) + 2 * (len(widths) - 1)
        body = f"\n{'-' * width}\n".join("\n".join(map(line, block)) for block in self._blocks())
        return "\n".join(["=" * width, body, "=" * width, textwrap.fill(one_line(" ".join(self.notes)), width)])

    def as_latex(self) -> str:
        """Needs the booktabs package. Put it in a `table` environment for a caption."""

        def written(cell: Cell) -> str:
            if not cell.is_number:
                return latex(cell.text)
            text = cell.text.replace("-", r"\ensuremath{-}").replace("inf", r"\ensuremath{\infty}")
            return text + (f"$^{{{'*' * cell.stars}}}$" if cell.stars else "")

        blocks = ["".join(" & ".join(map(written, row)) + " \\\\\n" for row in block) for block in self._blocks()]
        body, columns = "\\midrule\n".join(blocks), "l" + "c" * (len(self.header) - 1)
        return (
            f"\\begin{{center}}\n\\begin{{tabular}}{{{columns}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n\n"
            f"\\smallskip\n{{\\footnotesize {latex(' '.join(self.notes))}\\par}}\n\\end{{center}}"
        )

    def as_html(self) -> str:
        """As a notebook shows it."""

        def line(row: Sequence[Cell], tag: str) -> str:
            cells = (html.escape(cell.text) + (f"<sup>{'*' * cell.stars}</sup>" if cell.stars else "") for cell in row)
            first = f'<th style="text-align: left; font-weight: normal">{next(cells)}</th>'
            return f"<tr>{first}" + "".join(f'<{tag} style="text-align: center">{c}</{tag}>' for c in cells) + "</tr>"

        (header,), *sections = self._blocks()
        bodies = [
            '<tbody style="border-top: 1px solid">\n' + "\n".join(line(row, "td") for row in rows) + "\n</tbody>"
            for rows in sections
        ]
        start = f'<table cellpadding="4" style="border-collapse: collapse">\n<thead>{line(header, "th")}</thead>'
        return "\n".join([start, *bodies, "</table>", f"<p><small>{html.escape(' '.join(self.notes))}</small></p>"])

    def as_csv(self) -> str:
        """Errors are in square brackets, since a spreadsheet reads (0.5) as a negative number."""
        square = str.maketrans("()", "[]")
        rows = [
            [str(cell).translate(square) if cell.is_number else str(cell) for cell in row]
            for block in self._blocks()
            for row in block
        ]
        return as_csv([*rows, [], *([note] for note in self.notes)])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
