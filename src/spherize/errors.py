"""What spherize raises and warns about users' input."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class InputError(ValueError):
    """A file, option or tensor that cannot be used. The message says which, why, and the way out."""


class InputWarning(UserWarning):
    """Input that was used, but is probably not what its owner meant."""


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    """Put `path` in front of what goes wrong while reading it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
