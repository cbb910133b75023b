"""Tables of numbers in text, which most of a text mesh is."""

import codecs
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel

_LF, _CR, _SPACE, _HASH, _PLUS, _MINUS, _DOT, _ZERO, _NINE, _E = b"\n\r #+-.09e"
_NAN, _INF, _INFINITY = (tuple(word) for word in (b"nan", b"inf", b"infinity"))
_LOWER_CASE = 0x20
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(310)])


class Lines(NamedTuple):
    """Line i holds `values[starts[i]:starts[i + 1]]`. Blank lines and comments are left out."""

    values: Floats
    starts: Integers

    @property
    def lengths(self) -> Integers:
        return np.diff(self.starts)

    def columns(self, first: int, stop: int, width: int, what: str) -> Floats:
        """The first `width` numbers of each of the lines `first` to `stop`."""
        starts = self.starts[first : stop + 1]
        lengths = np.diff(starts)
        if (lengths == width).all():
            return self.values[starts[0] : starts[-1]].reshape(-1, width)
        if (lengths < width).any():
            short = int(np.argmax(lengths < width))
            raise InputError(f"{what} {short + 1} has {lengths[short]} numbers and needs {width}")
        return self.values[starts[:-1, None] + np.arange(width)]


def read_text(path: Path) -> str:
    try:
        return without_bom(path.read_bytes()).decode()
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it in that encoding") from error


def without_bom(data: bytes) -> bytes:
    """Text as single bytes; Windows editors and shells put a byte-order mark in front, or save UTF-16."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def read_lines(data: bytes, offset: int = 0) -> Lines:
    """The numbers in `data` from `offset` on. A word that is no number is refused."""
    # Untouched pages cost nothing, so room for the most numbers that could fit saves a counting pass.
    values, starts = np.empty(len(data) // 2 + 1), np.empty(len(data) // 2 + 2, np.int64)
    text = np.frombuffer(data + b"\n", np.uint8)
    lines, bad = _scan(text, offset, values, starts, _POWERS)
    if bad >= 0:
        word = data[bad : bad + 40].split()[0].decode(errors="replace")
        advice = "; write decimals with a point, and spaces between numbers" * ("," in word)
        raise InputError(f"found {word!r} where a number belongs{advice}")
    return Lines(values[: starts[lines]], starts[: lines + 1])


def indices(values: NDArray[np.generic]) -> Integers:
    """Counts or vertex numbers as integers."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if (whole != values).any():
        raise InputError(f"found {values[whole != values][0]} where a whole number belongs")
    return whole


def runs(starts: Integers, sizes: Integers) -> Integers:
    """The positions of runs of `sizes` items that begin at `starts`, one after another."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


@kernel
def _scan(
    text: NDArray[np.uint8], at: int, values: Floats, starts: Integers, powers: Floats
) -> tuple[int, int]:
    """Fill `values` and `starts`; return the number of lines and where a bad word begins, or -1.

    `text` ends in a line feed, which stops every inner loop.
    """
    count = lines = starts[0] = 0
    while at < len(text):
        char = text[at]
        if char == _HASH:
            while text[at] != _LF and text[at] != _CR:
                at += 1
            continue
        if char <= _SPACE:
            if (char == _LF or char == _CR) and count > starts[lines]:
                lines += 1
                starts[lines] = count
            at += 1
            continue

        word = at
        at += char == _MINUS or char == _PLUS
        value, end = _digits(text, at, 0)
        exponent, found = 0, end > at
        if text[end] == _DOT:
            point = end + 1
            value, end = _digits(text, point, value)
            exponent, found = point - end, found or end > point
        if not found:
            value, end = _special(text, at)
            found = end > at
        elif text[end] | _LOWER_CASE == _E:
            sign = text[end + 1]
            at = end + 1 + (sign == _MINUS or sign == _PLUS)
            power, end = _digits(text, at, 0)
            exponent += int(min(power, 9999)) * (-1 if sign == _MINUS else 1)
            found = end > at
        if not found or (text[end] > _SPACE and text[end] != _HASH):
            return lines, word
        if exponent < 0:  # dividing by an exact power rounds correctly; multiplying by 1e-n would not
            value /= powers[min(-exponent, len(powers) - 1)]
        elif exponent > 0 and value > 0:
            value *= powers[min(exponent, len(powers) - 1)]
        values[count] = -value if char == _MINUS else value
        count += 1
        at = end
    return lines, -1


@kernel
def _digits(text: NDArray[np.uint8], at: int, value: float) -> tuple[float, int]:
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        value = value * 10.0 + (text[np.uint64(at)] - _ZERO)
        at += 1
    return value, at


@kernel
def _special(text: NDArray[np.uint8], at: int) -> tuple[float, int]:
    """Read nan, inf or infinity, in any case; stay at `at` for any other word."""
    if _spells(text, at, _NAN):
        return np.nan, at + len(_NAN)
    if _spells(text, at, _INFINITY):
        return np.inf, at + len(_INFINITY)
    return np.inf, at + len(_INF) * _spells(text, at, _INF)


@kernel
def _spells(text: NDArray[np.uint8], at: int, word: tuple[int, ...]) -> bool:
    for i in range(len(word)):  # noqa: SIM110 (Numba has no generator expressions)
        if text[at + i] | _LOWER_CASE != word[i]:
            return False
    return True
