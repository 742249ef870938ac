"""Synthetic data and the answers of other software on them. Each case names its software and call."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

FOLDER = Path(__file__).parent


@cache
def _read(name):
    return pd.read_csv(FOLDER / f"{name.removesuffix('.csv')}.csv.gz")


def data(name):
    return _read(name).copy()


def case(file, name):
    return next(case for case in json.loads((FOLDER / f"{file}.json").read_text()) if case["id"] == name)


def columns(spec):
    """'z, x1..x3' or a list, as column names."""
    names = []
    for part in spec.split(", ") if isinstance(spec, str) else spec:
        first, _, last = part.partition("..")
        names += [f"x{j}" for j in range(int(first[1:]), int(last[1:]) + 1)] if last else [part]
    return names


def formula(case):
    parts = [case["roles"].get(role) for role in ("treatment", "controls", "instrument")]
    return f"{case['roles']['outcome']} ~ " + " | ".join(" + ".join(columns(part)) for part in parts if part)
