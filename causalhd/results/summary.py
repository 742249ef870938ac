"""A summary as text, HTML, LaTeX and CSV, on statsmodels' tables. Users' text is escaped in each."""

import html
import itertools
import textwrap
from collections.abc import Sequence

from statsmodels.iolib import summary
from statsmodels.iolib.table import SimpleTable

from causalhd.results.block import Block
from causalhd.results.escaping import as_csv, latex, one_line

WIDTH = 80  # characters: a terminal's


class Summary(summary.Summary):
    """Print it, show it in a notebook, or call `as_text`, `as_html`, `as_latex` or `as_csv`."""

    def __init__(self, title: str, facts: dict[str, str], blocks: Sequence[Block], notes: Sequence[str]) -> None:
        super().__init__()
        self._title, self._facts, self._blocks, self._notes = title, facts, blocks, notes
        self.tables = ([_text_facts(facts)] if facts else []) + [_text_block(block) for block in blocks]
        self.extra_txt = "\n".join(
            textwrap.fill(one_line(note), WIDTH, initial_indent="- ", subsequent_indent="  ") for note in notes
        )

    def as_text(self) -> str:
        lines = [line.center(WIDTH) for line in textwrap.wrap(self._title, WIDTH)]
        for table in self.tables:
            lines += ["=" * WIDTH, *table.as_text().splitlines()]
        lines += ["=" * WIDTH, *self.extra_txt.splitlines()]
        return "\n".join(line.rstrip() for line in lines)

    def as_html(self) -> str:
        def table(rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> str:
            cells = [[html.escape(cell) for cell in row] for row in rows]
            text = SimpleTable(cells, [html.escape(cell) for cell in header]).as_html()
            return text.replace("<table", '<table cellpadding="4" style="text-align: right"', 1)

        tables = [table(_paired(self._facts))] if self._facts else []
        tables += [table(block.rows, block.header) for block in self._blocks]
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self._notes)
        return "\n".join([f"<p><strong>{html.escape(self._title)}</strong></p>", *tables, f"<ul>{notes}</ul>"])

    def as_latex(self) -> str:
        """Needs the booktabs package."""

        def table(rows: Sequence[Sequence[str]], aligns: str) -> str:
            cells = SimpleTable([[latex(cell) for cell in row] for row in rows])
            return cells.as_latex_tabular(center=False, data_aligns=aligns, replacements={})  # its own are partial

        tables = [table(_paired(self._facts), "lrlr")] if self._facts else []
        for block in self._blocks:  # a header row of statsmodels' own would start a second tabular
            tabular = table([block.header, *block.rows], "l" + "r" * (len(block.header) - 1))
            tables.append(tabular.replace("\\\\\n", "\\\\\n\\midrule\n", 1))
        body = "\n\n\\medskip\n".join([rf"\textbf{{{latex(self._title)}}}", *tables])
        notes = "\\par\n".join(map(latex, self._notes))
        return f"\\begin{{center}}\n{body}\n\\end{{center}}\n{{\\footnotesize\\raggedright\n{notes}\\par}}"

    def as_csv(self) -> str:
        rows: list[Sequence[str]] = [[self._title], *self._facts.items()]
        for block in self._blocks:
            rows += [[], block.header, *block.rows]
        rows += [[], *([note] for note in self._notes)]
        return as_csv(rows)


def _paired(facts: dict[str, str]) -> list[list[str]]:
    """Two facts to a row, filled column by column."""
    pairs = [(f"{label}:", value) for label, value in facts.items()]
    half = (len(pairs) + 1) // 2
    return [[*left, *right] for left, right in itertools.zip_longest(pairs[:half], pairs[half:], fillvalue=("", ""))]


def _wrapped(rows: Sequence[Sequence[str]], widths: Sequence[int]) -> list[list[str]]:
    """A cell that is too long runs on to further lines, so that nothing is cut."""
    return [
        list(line)
        for row in rows
        for line in itertools.zip_longest(
            *(textwrap.wrap(one_line(cell), width) or [""] for cell, width in zip(row, widths)), fillvalue=""
        )
    ]


def _text_table(rows: list[list[str]], widths: list[int], aligns: str, header: list[str] | None = None) -> SimpleTable:
    layout = {"colwidths": widths, "colsep": " ", "data_aligns": aligns, "header_align": "r"}
    return SimpleTable(rows, header, txt_fmt=layout | {"table_dec_above": "", "table_dec_below": ""})


def _text_facts(facts: dict[str, str]) -> SimpleTable:
    rows = _paired(facts)
    left, right = (min(max(len(row[k]) for row in rows), 24) for k in (0, 2))
    widths = [left, 38 - left, right + 2, 37 - right]
    lines = _wrapped(rows, [left, 38 - left, right, 37 - right])
    return _text_table([[a, b, "  " + c, d] for a, b, c, d in lines], widths, "lrlr")


def _text_block(block: Block) -> SimpleTable:
    cells = list(zip(block.header, *block.rows))
    widths = [max(map(len, column)) for column in cells[1:]]
    spare = WIDTH - sum(widths) - len(widths) - max(map(len, cells[0]))
    widths = [width + min(max(spare // len(widths), 0), 4) for width in widths]
    widths.insert(0, max(WIDTH - sum(widths) - len(widths), 8))
    header = [one_line(block.header[0])[: widths[0]].ljust(widths[0]), *block.header[1:]]
    return _text_table(_wrapped(block.rows, widths), widths, "l" + "r" * (len(widths) - 1), header)
