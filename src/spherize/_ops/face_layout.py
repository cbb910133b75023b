"""HEALPix maps as twelve square images, and the stencils that move pixels in and out of that layout.

The faces layout is (B, C, 12·n, n): face after face, with column x and row n − 1 − y.
"""

import numpy as np
from torch import Tensor

from spherize._conv.window import Axis, shape_of
from spherize.errors import InputError
from spherize.grids.grid import Integers
from spherize.grids.healpix import FACES, MAX_LEVEL, Healpix
from spherize.stencil import Layout, Stencil, planned

_SIDES = tuple(2**level for level in range(MAX_LEVEL + 1))
_LENGTHS = tuple(FACES * side**2 for side in _SIDES)


def nested_to_faces(x: Tensor) -> Tensor:
    order = _reorder(nested_grid(x), True)
    return order(x.unsqueeze(2))


def faces_to_nested(x: Tensor) -> Tensor:
    return _reorder(faces_grid(x), False)(x).squeeze(2).contiguous()


def is_nested(x: Tensor) -> bool:
    return x.dim() == 3 and x.shape[2] in _LENGTHS


def is_faces(x: Tensor) -> bool:
    return x.dim() == 4 and x.shape[2] == FACES * x.shape[3] and x.shape[3] in _SIDES


def nested_grid(x: Tensor) -> Healpix:
    if x.dim() != 3 or (grid := Healpix.of_length(x.shape[2])) is None:
        raise not_nested(x)
    return grid


def faces_grid(x: Tensor) -> Healpix:
    if not is_faces(x):
        raise not_faces(x)
    return Healpix(_SIDES.index(x.shape[3]))


def not_nested(x: Tensor) -> InputError:
    way_out = "make the map on sz.Healpix(level), and give it a batch and a channel dimension"
    if x.dim() == 4:
        way_out = "an equirect image needs sz.convert(model, 'swhdc'), or else " + way_out
    return InputError(
        "expected HEALPix maps (batch, channels, 12·4^level), with 12, 48, 192, 768, 3072, 12288, … "
        f"pixels, got {shape_of(x)}; {way_out}"
    )


def not_faces(x: Tensor) -> InputError:
    return InputError(
        "inside a HEALPix network a map is (batch, channels, 12·n, n) with n a power of 2, "
        f"got {shape_of(x)}; sz.nn.functional.nested_to_faces gives that layout"
    )


@planned
def halo(grid: Healpix, rows: Axis, columns: Axis) -> Stencil:
    """Each face as an image of its own, with what a window reads around it."""
    pixels = _surroundings(grid, rows, columns)
    _, height, width = pixels.shape
    return Stencil.from_taps(pixels, 1, _layout(grid.nside), Layout(height, width, tiles=FACES))


@planned
def _reorder(grid: Healpix, to_faces: bool) -> Stencil:
    nested, faces = Layout(1, grid.size), _layout(grid.nside)
    to_nested = Stencil.from_taps(_place(grid.nside, *grid.coordinates()), 1, faces, nested)
    return Stencil(to_nested.matrix.T.tocsr(), nested, faces) if to_faces else to_nested


def _surroundings(grid: Healpix, rows: Axis, columns: Axis) -> Integers:
    """The pixels that each face's windows cover, negative where none lies: (12, height, width)."""
    n = grid.nside
    face, row, column = np.ogrid[
        :FACES, : rows.reach(n // rows.stride), : columns.reach(n // columns.stride)
    ]
    return _place(n, *grid.across_edges(face, column - columns.before, n - 1 - (row - rows.before)))


def _place(n: int, face: Integers, x: Integers, y: Integers) -> Integers:
    return (face * n + n - 1 - y) * n + x


def _layout(n: int) -> Layout:
    return Layout(FACES * n, n)
