"""The command line that the benchmarks share, and the tables that they keep in the docs."""

import argparse
import importlib
import pkgutil
import re
from pathlib import Path

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def main(package, header, measure, keys=2):
    """Measure the `ROWS` of each family's file in `package`, and rewrite those rows of its table.

    Without a `header`, each family has its own `HEADER`.
    """
    families = [module.name for module in pkgutil.iter_modules(package.__path__) if module.name != "__main__"]
    parser = argparse.ArgumentParser(description=package.__doc__)
    parser.add_argument("families", nargs="*", default=families, help=", ".join(families))
    parser.add_argument("--only", default="", help="a pattern for the rows to measure")
    parser.add_argument("--jobs", type=int, default=-1, help="processes for simulations")
    parser.add_argument("--dry", action="store_true", help="print, and leave the docs alone")
    arguments = parser.parse_args()
    for family in arguments.families:
        module = importlib.import_module(f"{package.__name__}.{family}")
        rows, columns = module.ROWS, header or module.HEADER
        path = FIGURES / f"{package.__name__.split('.')[-1]}-{family}.md"
        lines = path.read_text().splitlines()[2:] if path.exists() else []
        table = {tuple(line[2:-2].split(" | ")[:keys]): line for line in lines}
        arguments.rows = [row for row in rows if re.search(arguments.only, " ".join(row.key))]
        for row in arguments.rows:
            table[row.key] = _line([*row.key, *measure(row, arguments)])
            print(table[row.key], flush=True)
            if not arguments.dry:
                body = [table[row.key] for row in rows if row.key in table]
                path.write_text("\n".join([_line(columns), _line(["---"] * len(columns)), *body]) + "\n")


def _line(cells):
    return "| " + " | ".join(cells) + " |"
