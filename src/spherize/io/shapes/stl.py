"""STL, binary and text."""

import re

import numpy as np

from spherize.errors import InputError
from spherize.grids.grid import Floats, Integers
from spherize.io.limits import check_declared, check_found, is_padding
from spherize.io.text import read_lines, without_bom

_HEADER_BYTES = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_VERTEX = re.compile(rb"[\r\n][ \t]*vertex[ \t]([^\r\n]*)")


def parse_stl(data: bytes) -> tuple[Floats, Integers]:
    text = without_bom(data)
    # Binary files may begin with "solid" too. Their count of under 50 million has a byte below a tab.
    binary = min(text[80:_HEADER_BYTES], default=ord("\t")) < ord("\t")
    if text[:200].lstrip()[:5].lower() == b"solid" and not binary:
        vertices = _text_corners(text.lower())
    else:
        vertices = _binary_corners(data)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)


def _binary_corners(data: bytes) -> Floats:
    if len(data) < _HEADER_BYTES:
        raise InputError("is too short for a binary STL, and does not begin with `solid` like a text one")
    count = int.from_bytes(data[80:_HEADER_BYTES], "little")
    room = (len(data) - _HEADER_BYTES) // _FACET.itemsize
    check_found("faces", count, room)
    facets, view = np.frombuffer(data, _FACET, room, _HEADER_BYTES), memoryview(data)[_HEADER_BYTES:]
    with np.errstate(invalid="ignore"):  # Mesh reports NaN vertices
        if room > count and not is_padding(view[count * _FACET.itemsize :]):
            # Writers that stream leave the count at 0, or behind. A facet's normal has length 1, or 0.
            lengths = np.linalg.norm(facets["normal"][count:].astype(np.float64), axis=1)
            if not (
                is_padding(view[facets.nbytes :]) and ((abs(lengths - 1) < 0.01) | (lengths == 0)).all()
            ):
                raise InputError(
                    f"declares {count:,} faces, but has the bytes of {room:,}; export it again"
                )
            count = room
        check_declared(count)
        return facets["corners"][:count].astype(np.float64).reshape(-1, 3)


def _text_corners(text: bytes) -> Floats:
    lines = read_lines(b"\n".join(_VERTEX.findall(text)))
    count = len(lines.lengths)
    if count != 3 * text.count(b"endfacet") or text.rfind(b"endsolid") < text.rfind(b"endfacet"):
        raise InputError("has a facet without 3 vertices, or ends before `endsolid`; export it again")
    return lines.columns(0, count, 3, "vertex").copy()
