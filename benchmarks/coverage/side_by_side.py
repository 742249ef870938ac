"""Other packages beside this one, on the same 100 samples. The designs are linear, and small for the peers' sake."""

from benchmarks import peers
from benchmarks.coverage import named

DRAWS = 100


def cells(design, n, p, *methods):
    setting = named(f"{design}, {n} x {p}", design, n=n, p=p)
    for method in ("auto", "dml", *methods):
        if method not in peers.TITLES or peers.installed(method):
            yield setting.cell(method, "ate", DRAWS)


ROWS = [
    *cells("A", 300, 10, "causal_forest", "doubleml", "econml", "grf"),
    *cells("C", 500, 30, "doubleml", "econml"),
    *cells("D", 500, 30, "doubleml", "econml"),
]
