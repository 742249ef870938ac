"""Subclasses of `Results` that add a family's own verbs. Each names the methods that it serves."""

import importlib
import pkgutil
from functools import cache


@cache
def load() -> None:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        importlib.import_module(module.name)
