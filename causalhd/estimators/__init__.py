"""The estimators: a folder for each family, a file for each method. A file registers itself when imported."""

import importlib
import pkgutil
from functools import cache


@cache
def load_methods() -> None:
    """Import every method file, on first use, so that `import causalhd` stays quick."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
