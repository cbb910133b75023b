"""Records of numbers and counted lists, one after another, as PLY and binary OFF store them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.limits import check_found, is_padding
from spherize.io.text import runs
from spherize.jit import kernel


class Property(NamedTuple):
    name: str
    item: np.dtype[np.generic]
    counter: np.dtype[np.generic] | None  # the type of a list's length


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


class Column(NamedTuple):
    """Where one property lies in each record."""

    stream: NDArray[np.uint8] | Floats
    prop: Property
    starts: Integers
    sizes: Integers

    def values(self) -> NDArray[np.generic]:
        if self.stream.dtype != np.uint8:
            return self.stream[runs(self.starts, self.sizes)]
        return self.stream[runs(self.starts, self.sizes * self.prop.item.itemsize)].view(self.prop.item)


def read_columns(
    stream: NDArray[np.uint8] | Floats, elements: list[Element]
) -> dict[tuple[str, str], Column]:
    """The columns by the names of their element and property. The elements have to fill the stream.

    Text is a stream of float64 numbers and binary one of bytes, so one walk serves both.
    """
    columns, at, is_text, counts = {}, 0, stream.dtype != np.uint8, []
    for element in elements:
        plural = {"vertex": "vertices"}.get(element.name, f"{element.name}s")
        shortest = sum(_width(p.counter or p.item, is_text) for p in element.properties)
        check_found(plural, element.count, (len(stream) - at) // max(shortest, 1))
        layout = np.array([_layout(p, is_text) for p in element.properties], np.int64).reshape(-1, 3)
        starts, sizes, found, at = _walk(stream, at, element.count, layout)
        check_found(plural, element.count, found)
        for prop, start, size in zip(element.properties, starts, sizes, strict=True):
            columns[element.name, prop.name] = Column(stream, prop, start, size)
        counts.append(f"{element.count:,} {plural}")
    if at < len(stream) and (is_text or not is_padding(stream[at:].data)):
        declared = " and ".join(counts) or "nothing"
        raise InputError(f"declares {declared}, but holds more; correct the counts, or export it again")
    return columns


def read_vertices(columns: dict[tuple[str, str], Column]) -> Floats:
    with np.errstate(invalid="ignore"):  # Mesh reports NaN vertices
        return np.stack([columns["vertex", axis].values().astype(np.float64) for axis in "xyz"], axis=1)


def _width(kind: np.dtype[np.generic], is_text: bool) -> int:
    return 1 if is_text else kind.itemsize


def _layout(prop: Property, is_text: bool) -> tuple[int, int, bool]:
    """The widths of a property's items and of its length, and whether that is big-endian."""
    if prop.counter is None:
        return _width(prop.item, is_text), 0, False
    return _width(prop.item, is_text), _width(prop.counter, is_text), prop.counter.str[0] == ">"


@kernel
def _walk(
    stream: NDArray[np.uint8] | Floats, at: int, count: int, layout: Integers
) -> tuple[Integers, Integers, int, int]:
    """Where each property of each record starts and its length; the whole records, and their end."""
    starts = np.empty((len(layout), count), np.int64)
    sizes = np.empty((len(layout), count), np.int64)
    for record in range(count):
        for p in range(len(layout)):
            item, counter, big_endian = layout[p, 0], layout[p, 1], layout[p, 2]
            if at + counter > len(stream):
                return starts, sizes, record, at
            size = 0.0 if counter else 1.0
            for i in range(counter):
                size = size * 256 + stream[at + (i if big_endian else counter - 1 - i)]
            at += counter
            if not 0 <= size * item <= len(stream) - at:
                return starts, sizes, record, at
            starts[p, record], sizes[p, record] = at, int(size)
            at += int(size) * item
    return starts, sizes, count, at
