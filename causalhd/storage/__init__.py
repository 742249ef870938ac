"""Saving and loading results, through a state that does not depend on how the classes are laid out.

To change what a result holds: edit `kinds.py`, raise `FORMAT`, and add a step to `migrations.py`.
"""

from causalhd.storage.files import Stored, load

__all__ = ["Stored", "load"]
