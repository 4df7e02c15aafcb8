"""Turning a lack of memory into an error, before the system kills the process for it."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil

from mbrl_core.errors import BookError

_TORCH_REFUSES = re.compile("allocate memory|calculation overflowed|Overflow when unpacking")


@contextmanager
def within_memory() -> Iterator[None]:
    """Allow no more memory than is free now."""
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    with ExitStack() as stack:
        if sys.platform == "linux":  # which grants memory that it does not have
            process = psutil.Process()
            soft, hard = process.rlimit(psutil.RLIMIT_DATA)
            if soft == psutil.RLIM_INFINITY:
                process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + free, hard))
                stack.callback(process.rlimit, psutil.RLIMIT_DATA, (soft, hard))
        try:
            yield
        except (MemoryError, RuntimeError, TypeError) as error:
            if not (isinstance(error, MemoryError) or _TORCH_REFUSES.search(str(error))):
                raise
            raise BookError(
                f"These settings need more than the {free / 1e9:.1f} GB of memory that is free; "
                "make the networks, batches or buffers smaller."
            ) from error
