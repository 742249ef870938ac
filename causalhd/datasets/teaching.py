"""The real datasets."""

from pathlib import Path

import pandas as pd

from causalhd.errors import CausalError, listing, nearest

# A wheel carries the data inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
_FOLDER = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


def names() -> list[str]:
    """The datasets that `load` knows."""
    return sorted(path.name.removesuffix(".csv.gz") for path in _FOLDER.glob("*.csv.gz"))


def _path(name: str, suffix: str) -> Path:
    if name not in names():
        raise CausalError(f"There is no dataset {name!r}.{nearest(name, names())} There are {listing(names(), 99)}.")
    return _FOLDER / f"{name}{suffix}"


def load(name: str) -> pd.DataFrame:
    """A teaching dataset, read from the package and not from the network."""
    return pd.read_csv(_path(name, ".csv.gz"))


def describe(name: str) -> str:
    """Its question, columns, units, citation, licence and a call to start from."""
    return _path(name, ".md").read_text(encoding="utf-8")
