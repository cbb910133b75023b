"""What spherize raises and warns about users' input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import TypeVar, cast

Result = TypeVar("Result")

# What decoders raise on a damaged file. Few of them check a header before they use its numbers.
_DAMAGE = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


class InputError(ValueError):
    """A file, option or tensor that cannot be used. The message says which, why, and the way out.

    It is a `ValueError`. Where several files fail together, the message has a line for each.

    Examples:
        >>> import spherize as sz
        >>> try:
        ...     sz.Equirect(0)
        ... except sz.InputError as error:
        ...     print(error)
        an equirect grid's height is a whole number from 1 to 16384, not 0
    """


class NoSphericalForm(InputError):
    """An operation that has a meaning only on the plane."""


class InputWarning(UserWarning):
    """Input that was used, but is probably not what its owner meant.

    It is a `UserWarning`, so Python's filters can silence it or make it an error.

    Examples:
        >>> import warnings
        >>> import spherize as sz
        >>> flat = sz.Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]], "flat")
        >>> with warnings.catch_warnings(record=True, action="always", category=sz.InputWarning) as caught:
        ...     depth = sz.project(flat, sz.Equirect(8))
        >>> print(caught[0].message)
        flat: its map is blank, since the mesh is flat or too thin for equirect:8
    """


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    """Put `path` in front of what goes wrong while reading it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def decoding(complaint: str, way_out: str, *own_errors: type[Exception]) -> Iterator[None]:
    """Refuse a damaged file as "`complaint` (the cause); `way_out`". A decoder may add `own_errors`."""
    import struct  # here, since every start of the program imports this module
    import zlib

    errors: tuple[type[Exception], ...] = (*_DAMAGE, struct.error, zlib.error, *own_errors)
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{complaint} ({cause}); {way_out}") from error


def all_or_refuse(results: Iterable[Result | InputError]) -> list[Result]:
    """The results; or one error that has every failure, a line each."""
    outcomes = list(results)
    if failures := [str(outcome) for outcome in outcomes if isinstance(outcome, InputError)]:
        raise InputError("\n".join(failures))
    return cast(list[Result], outcomes)
