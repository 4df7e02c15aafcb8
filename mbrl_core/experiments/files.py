"""Reading and writing the safetensors files that hold runs and checkpoints."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from mbrl_core.errors import BookError


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have ``write`` make a file that takes the place of ``path`` only once it is whole.

    It works in a folder of its own, because safetensors makes a temporary file with a random name
    beside its target. What a kill leaves in that folder goes with the next write.
    """
    scratch = path.with_name(path.name + ".partial")
    partial = scratch / "file"
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        write(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        raise BookError(f"Could not write {path}: {error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def reading(path: Path, framework: str, newest_format: int) -> Iterator[Any]:
    """Open one of our files. A damaged, foreign or newer one is an error that names it."""
    try:
        with safe_open(path, framework) as file:
            version = int(file.metadata()["format"])
            if version > newest_format:
                raise BookError(
                    f"{path} has format {version}, but this version reads up to {newest_format}; "
                    "upgrade mbrl-book to open it."
                )
            yield file
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise BookError(
            f"{path} is damaged or was not written by mbrl-book ({error}); move it away to go on."
        ) from error
