"""Numba kernels behind the networks. Nothing here changes what a network computes."""

from contextlib import suppress
from pathlib import Path


def _drop_stale_kernels() -> None:
    """Numba recompiles a kernel when its own file changes, but not when one that it calls does."""
    folder = Path(__file__).parent
    edited = max(source.stat().st_mtime for source in folder.glob("*.py"))
    for index in folder.glob("__pycache__/*.nbi"):
        # Another process may get there first. In a read-only folder, numba caches elsewhere.
        with suppress(FileNotFoundError, PermissionError):
            if index.stat().st_mtime < edited:
                index.unlink()


_drop_stale_kernels()
