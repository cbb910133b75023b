"""Stanford PLY, text and binary."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.declared import check_declared, check_found
from spherize.io.text import indices, read_lines, runs, without_bom
from spherize.jit import kernel
from spherize.meshes.polygons import triangulate

_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r)")
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}  # as in "float32"


class Property(NamedTuple):
    name: str
    item: np.dtype[np.generic]
    counter: np.dtype[np.generic] | None  # the type of a list's length


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)


def parse_ply(data: bytes) -> tuple[Floats, Integers]:
    data = without_bom(data)
    end = _END.search(data)
    if end is None or data[:100].lstrip()[:3].lower() != b"ply":
        raise InputError("has no PLY header, from `ply` to `end_header`")
    is_text, elements = _parse_header(data[: end.start()].decode("latin-1"))
    check_declared(sum(element.count for element in elements if element.name == "face"))
    # Text is a stream of float64 numbers and binary one of bytes, so one walk serves both.
    stream = read_lines(data, end.end()).values if is_text else np.frombuffer(data, "u1")[end.end() :]

    columns, at = {}, 0
    for element in elements:
        plural = {"vertex": "vertices"}.get(element.name, f"{element.name}s")
        shortest = sum(_width(p.counter or p.item, is_text) for p in element.properties)
        check_found(plural, element.count, (len(stream) - at) // max(shortest, 1))
        layout = np.array([_layout(p, is_text) for p in element.properties], np.int64).reshape(-1, 3)
        starts, sizes, found, at = _walk(stream, at, element.count, layout)
        check_found(plural, element.count, found)
        for prop, start, size in zip(element.properties, starts, sizes, strict=True):
            columns[element.name, prop.name] = prop, start, size

    def values(element: str, name: str) -> NDArray[np.generic]:
        prop, start, size = columns[element, name]
        if is_text:
            return stream[runs(start, size)]
        return stream[runs(start, size * prop.item.itemsize)].view(prop.item)

    if any(columns.get(("vertex", axis), (None,))[0] is None for axis in "xyz"):
        raise InputError("has no vertex element with x, y and z")
    if any(columns["vertex", axis][0].counter for axis in "xyz"):
        raise InputError("has a list where a vertex's x, y or z belongs")
    with np.errstate(invalid="ignore"):  # Mesh reports NaN vertices
        vertices = np.stack([values("vertex", axis).astype(np.float64) for axis in "xyz"], axis=1)
    for name in ("vertex_indices", "vertex_index"):
        if ("face", name) in columns:
            corners, sizes = indices(values("face", name)), columns["face", name][2]
            return vertices, triangulate(vertices, corners, sizes)
    return vertices, np.empty((0, 3), np.int64)


def _parse_header(header: str) -> tuple[bool, list[Element]]:
    elements: list[Element] = []
    order = ""
    for line in re.split(r"[\r\n]+", header):
        match line.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count] if order and count.isdecimal():
                elements.append(Element(name, int(count[:20])))
            case ["property", item, name] if elements and item in _TYPES:
                elements[-1].properties.append(Property(name, np.dtype(order + _TYPES[item]), None))
            case ["property", "list", counter, item, name] if elements and {counter, item} <= {*_TYPES}:
                types = (np.dtype(order + _TYPES[kind]) for kind in (item, counter))
                elements[-1].properties.append(Property(name, *types))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"cannot read the header line {line.strip()!r}")
    if len({element.name for element in elements}) < len(elements):
        raise InputError("declares an element twice")
    return order == "=", [element for element in elements if element.properties]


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
