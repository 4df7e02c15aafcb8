"""Errors that the user can act on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher


class BookError(Exception):
    """A problem whose message, one sentence, names the cause."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> BookError:
    """The error for a name that does not exist. It names the nearest one that does."""
    names = sorted(valid)
    matches = {other: SequenceMatcher(None, name.lower(), other.lower()) for other in names}
    # The quick ratio ignores order, so it settles a tie in favour of swapped letters.
    nearest = max(names, key=lambda other: (matches[other].ratio(), matches[other].quick_ratio()))
    choices = f" (the choices are {', '.join(names)})" if len(names) <= 12 else ""
    return BookError(f"There is no {kind} '{name}'; the nearest is '{nearest}'{choices}.")


@contextmanager
def interruptible() -> Iterator[None]:
    """Numba wraps a Ctrl-C that lands in a compiled function in ``SystemError``. Unwrap it."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
