"""Geomview's Object File Format, text and binary."""

import re

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.limits import BINARY_OFF, check_declared, check_found
from spherize.io.shapes.records import Element, Property, read_columns, read_vertices
from spherize.io.text import indices, read_lines, runs, without_bom
from spherize.meshes.polygons import triangulate

# The counts may follow on the keyword's line, even glued to it, as in ModelNet40.
_HEADER = re.compile(
    rb"(?:\s|#[^\r\n]*+)*+(?:(?:ST)?C?N?OFF)?(?:\s|#[^\r\n]*+)*+(\d+)[ \t]+(\d+)[^\r\n]*", re.I
)
_OTHER_DIMENSIONS = re.compile(rb"^[A-Z]*(?:4|4?n)OFF", re.M)
# The byte order, and whether a face ends in a counted colour. Geomview defines the first; other writers
# use their machine's order, and may leave the colour out.
_DIALECTS = ((">", True), ("<", True), ("<", False))


def parse_off(data: bytes) -> tuple[Floats, Integers]:
    data = without_bom(data)
    header = _HEADER.match(data)
    if header is None:
        if keyword := BINARY_OFF.match(data):
            return _parse_binary(data, keyword)
        if other := _OTHER_DIMENSIONS.search(data[:4096]):
            raise InputError(f"is {other[0].decode()}, for other dimensions than 3; export it as plain OFF")
        raise InputError("does not begin with OFF and its counts of vertices and faces")
    vertex_count, face_count = int(header[1][:20]), int(header[2][:20])
    check_declared(face_count)
    lines = read_lines(data, header.end())
    found = len(lines.starts) - 1
    check_found("vertices", vertex_count, found)
    check_found("faces", face_count, found - vertex_count)
    if found > vertex_count + face_count:
        raise InputError(
            f"declares {vertex_count} vertices and {face_count} faces, but has {found} lines of "
            "numbers; correct the counts"
        )
    vertices = lines.columns(0, vertex_count, 3, "vertex").copy()

    starts, lengths = lines.starts[vertex_count:-1], lines.lengths[vertex_count:]
    sizes = indices(lines.values[starts])
    if (short := (sizes < 0) | (sizes >= lengths)).any():
        raise InputError(f"face {np.argmax(short) + 1} lists fewer vertices than it declares")
    if (sizes == 3).all():
        corners = lines.columns(vertex_count, found, 4, "face")[:, 1:].ravel()
    else:
        corners = lines.values[runs(starts + 1, sizes)]
    if vertex_count:  # counts that are swapped, or off by opposite amounts, still add up
        last = lines.values[lines.starts[vertex_count - 1] : lines.starts[vertex_count]]
        if _is_face(last, vertex_count) and vertex_count - 1 not in corners:
            raise InputError(
                f"declares {vertex_count} vertices, but the last is a face; correct the counts"
            )
    return vertices, triangulate(vertices, indices(corners), sizes)


def _is_face(line: Floats, vertex_count: int) -> bool:
    if not 3 <= line[0] < len(line) or line[0] % 1:
        return False
    corners = set(line[1 : 1 + int(line[0])])
    return len(corners) == line[0] and all(0 <= i < vertex_count and i % 1 == 0 for i in corners)


def _parse_binary(data: bytes, keyword: re.Match[bytes]) -> tuple[Floats, Integers]:
    """Read it in the dialect whose records fill the file."""
    if len(data) < keyword.end() + 12:
        raise InputError("ends before its counts of vertices and faces; copy or export it again")
    stream = np.frombuffer(data, "u1", offset=keyword.end() + 12)
    counts = {order: np.frombuffer(data, f"{order}u4", 2, keyword.end()).tolist() for order in "<>"}
    # A vertex may go on with texture coordinates, a colour and a normal.
    extras = sum(width for width, prefix in zip((2, 4, 3), keyword.groups(), strict=True) if prefix)
    names, errors = [*"xyz", *map(str, range(extras))], []
    # The wrong byte order gives huge counts, so the first error is the one to report.
    for order, has_colour in sorted(_DIALECTS, key=lambda dialect: sum(counts[dialect[0]])):
        (vertex_count, face_count), real, whole = (
            counts[order],
            np.dtype(f"{order}f4"),
            np.dtype(f"{order}i4"),
        )
        lists = [Property("corners", whole, whole), *[Property("colour", real, whole)] * has_colour]
        vertex = Element("vertex", vertex_count, [Property(name, real, None) for name in names])
        try:
            check_declared(face_count)
            columns = read_columns(stream, [vertex, Element("face", face_count, lists)])
        except InputError as error:
            errors.append(error)
            continue
        if (corners := columns["face", "corners"]).sizes.all():
            vertices = read_vertices(columns)
            return vertices, triangulate(vertices, indices(corners.values()), corners.sizes)
        errors.append(InputError("has a face without vertices; export it again"))
    raise errors[0]


def format_off(vertices: Floats, faces: Integers) -> bytes:
    text = f"OFF\n{len(vertices)} {len(faces)} 0\n"
    text += "%.9g %.9g %.9g\n" * len(vertices) % tuple(vertices.ravel().tolist())
    text += "3 %d %d %d\n" * len(faces) % tuple(faces.ravel().tolist())
    return text.encode()
