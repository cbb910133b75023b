"""Stanford PLY, text and binary."""

import re

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.limits import check_declared
from spherize.io.shapes.records import Element, Property, read_columns, read_vertices
from spherize.io.text import indices, read_lines, without_bom
from spherize.meshes.polygons import triangulate

_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\n|\r)")
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}  # as in "float32"


def parse_ply(data: bytes) -> tuple[Floats, Integers]:
    data = without_bom(data)
    end = _END.search(data)
    if end is None or data[:100].lstrip()[:3].lower() != b"ply":
        raise InputError("has no PLY header, from `ply` to `end_header`")
    is_text, elements = _parse_header(data[: end.start()].decode("latin-1"))
    check_declared(sum(element.count for element in elements if element.name == "face"))
    stream = read_lines(data, end.end()).values if is_text else np.frombuffer(data, "u1")[end.end() :]
    columns = read_columns(stream, elements)
    if any(("vertex", axis) not in columns for axis in "xyz"):
        raise InputError("has no vertex element with x, y and z")
    if any(columns["vertex", axis].prop.counter for axis in "xyz"):
        raise InputError("has a list where a vertex's x, y or z belongs")
    if any(element.name == "tristrips" and element.count for element in elements):
        raise InputError("has triangle strips; export it as plain triangles")
    vertices = read_vertices(columns)
    for name in ("vertex_indices", "vertex_index"):
        if corners := columns.get(("face", name)):
            return vertices, triangulate(vertices, indices(corners.values()), corners.sizes)
    if any(element.name == "face" and element.count for element in elements):
        raise InputError("has faces without `vertex_indices`; give their list that name in the header")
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
