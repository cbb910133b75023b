"""What spherize raises and warns about users' input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import TypeVar, cast

Result = TypeVar("Result")


class InputError(ValueError):
    """A file, option or tensor that cannot be used. The message says which, why, and the way out."""


class NoSphericalForm(InputError):
    """An operation that has a meaning only on the plane."""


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


def all_or_refuse(results: Iterable[Result | InputError]) -> list[Result]:
    """The results; or one error that has every failure, a line each."""
    outcomes = list(results)
    if failures := [str(outcome) for outcome in outcomes if isinstance(outcome, InputError)]:
        raise InputError("\n".join(failures))
    return cast(list[Result], outcomes)
