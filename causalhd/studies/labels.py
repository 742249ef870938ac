"""The methods of a study, each under the label of its row."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from causalhd.errors import CausalError

Methods: TypeAlias = str | Sequence[str] | Mapping[str, Mapping[str, Any]]


def labelled(methods: Methods, verb: str) -> Mapping[str, Mapping[str, Any]]:
    """From each label to its own arguments of `fit`. A method's name is its label, and has none."""
    names = [methods] if isinstance(methods, str) else methods
    if len(names) == 0:
        raise CausalError(f"There is no method to {verb}. Name some, as in ['auto', 'lasso_aipw'].")
    return names if isinstance(names, Mapping) else {name: {} for name in names}
