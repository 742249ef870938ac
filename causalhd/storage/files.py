"""Pickling, saving and loading."""

import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

from causalhd.errors import CausalError
from causalhd.storage import format_1
from causalhd.storage.kinds import definition_of
from causalhd.storage.migrations import FORMAT, restore
from causalhd.storage.state import to_state


class Stored:
    """What a user may keep. It pickles, copies and saves as a versioned state."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `causalhd.load`. It is a pickle, and holds the rows and columns that were used."""
        target = Path(path).expanduser().resolve()
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                pickle.dump(self, file, protocol=5)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise CausalError(
                f"This result holds something that cannot be saved: {error}. Define any function that it keeps "
                "with def, at the top level of a module, and fit again."
            ) from error
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        finally:
            partial.unlink(missing_ok=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (FORMAT, to_state(self))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """Only format 1 comes this way, with its parts in today's classes but with the attributes of then."""
        vars(self).update(attributes)
        whole = restore(1, to_state(self, is_finished=lambda part: isinstance(part, Stored)))
        object.__setattr__(self, "__class__", type(whole))
        object.__setattr__(self, "__dict__", vars(whole))


def load(path: str | os.PathLike[str]) -> Any:
    """Open a result that `save`, `pickle.dump` or `joblib.dump` wrote, in this version or an earlier one.

    The file may also hold a comparison, a derived table, a fitted forest, or a list or dict of such things.
    It is a pickle, and opening one can run any code: never load a file from someone you do not trust.

    Raises:
        CausalError: If the file holds no result, is damaged, or is in a newer format.
    """
    from joblib.numpy_pickle import NumpyUnpickler  # it reads plain pickles too
    from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap as decompressed

    found = []

    class Reader(NumpyUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            kind = format_1.KINDS_BY_MODULE.get(module, {}).get(name)
            definition = definition_of(kind) if kind else super().find_class(module, name)
            if definition is restore or (isinstance(definition, type) and issubclass(definition, Stored)):
                found.append(definition)
            return definition

    with Path(path).expanduser().open("rb") as raw:
        try:
            with decompressed(raw, str(path)) as (file, _):
                saved = Reader(str(path), file, ensure_native_byte_order=True).load()
        except (CausalError, MemoryError, Warning):
            raise
        except (ImportError, AttributeError) as error:
            raise CausalError(
                f"{path} is not a saved result, or needs code that is not here: {error}. "
                "Install or define whatever the fit used, then load again."
            ) from error
        except Exception as error:  # a damaged pickle can raise anything
            raise CausalError(
                f"{path} is not a saved result, or is damaged, or needs a later pandas or numpy ({error!r}). "
                "Give a file that result.save(path) wrote."
            ) from error
    if not found:
        raise CausalError(
            f"{path} holds a {type(saved).__name__}, and no result. Give a file that result.save(path) wrote."
        )
    return saved


class _MovedModules:
    """Last among Python's finders of modules, so that `pickle.load` of a format 1 file says what to do."""

    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if any(f"{module}.".startswith(f"{name}.") for module in format_1.KINDS_BY_MODULE):
            raise ModuleNotFoundError(
                f"No module named {name!r}. If you are unpickling a result of an earlier version, "
                "open the file with chd.load(path).",
                name=name,
            )


sys.meta_path.append(_MovedModules)  # type: ignore[arg-type]
