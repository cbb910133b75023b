"""HEALPix maps as twelve square images, which is how the Spherical Transformer runs at planar speed.

The faces layout is (B, C, 12·n, n): face after face, with column x and row n − 1 − y. Pointwise layers,
normalisation and 2×2 pooling are already right on it. Any other window is right once each face has a halo
from its neighbours, which copies a map once where the paper's gather copies it nine times.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from spherize.errors import InputError
from spherize.grids.grid import Integers
from spherize.grids.healpix import FACES, Healpix
from spherize.nn.calls import map_tensors
from spherize.nn.pads import Pads, recorded_pads
from spherize.nn.surface import Resize, Surface, Tiles
from spherize.nn.window import Axis, Size, Window, pair, shape_of
from spherize.stencil import Layout, Stencil, planned


def nested_to_faces(x: Tensor) -> Tensor:
    """NESTED maps (B, C, 12·n²) in the faces layout (B, C, 12·n, n), channels-last."""
    order = _reorder(checked_grid(x), True)
    return _reordered(x.unsqueeze(2), order)


def faces_to_nested(x: Tensor) -> Tensor:
    """Maps in the faces layout (B, C, 12·n, n) as NESTED (B, C, 12·n²)."""
    return _reordered(x, _reorder(_grid(x), False)).squeeze(2).contiguous()


def checked_grid(x: Tensor) -> Healpix:
    """The grid of NESTED maps."""
    if (grid := _nested_grid(x)) is None:
        raise _not_nested(x)
    return grid


@dataclass(frozen=True)
class Faces(Surface):
    """A window acts as the planar one does on a face with a halo from the eight faces around it."""

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        if not any(map(_nested_grid, tensors)):
            for x in tensors:
                if x.dim() > 2 and x.shape[2:] != (1, 1):
                    raise _not_nested(x)
        args, kwargs = map_tensors(lambda x: nested_to_faces(x) if _nested_grid(x) else x, (args, kwargs))
        return map_tensors(lambda y: faces_to_nested(y) if _is_faces(y) else y, function(*args, **kwargs))

    def as_batch(self, x: Tensor) -> Tensor:
        raise _not_faces(x) if x.dim() == 3 else _not_nested(x)

    def absorb_pads(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        left, right, top, bottom = pads = recorded_pads(x)
        if pads == Pads():
            return x, window
        window = Window(
            window.rows.padded(top, bottom), window.columns.padded(left, right), window.ceil_mode
        )
        return x[:, :, top : x.shape[2] - bottom, left : x.shape[3] - right], window

    def tiles(self, x: Tensor, window: Window) -> Tiles:
        if window.kernel == x.shape[2:] and not window.is_padded:  # the whole sphere, or pooled features
            return Tiles(x, window)
        grid = _grid(x)
        n = grid.nside
        rows, columns = (_on_face(axis, n) for axis in _checked(window))
        height, width = rows.reach(n // rows.stride), columns.reach(n // rows.stride)
        unpadded = Window(Axis(*rows[:3]), Axis(*columns[:3]))
        if rows.before == columns.before == 0 and max(height, width) <= n:  # no window leaves its face
            return Tiles(x, unpadded)
        halo = _halo(grid, rows.before, columns.before, height, width)
        return Tiles(halo(x), unpadded, halo)

    def pool_tiles(self, x: Tensor, window: Window) -> Tiles:
        # A face stops shrinking at one pixel, so a pool of whole blocks must not outgrow it.
        if window.rows == window.columns == Axis(*window.stride) and _is_faces(x):
            window = Window.of(min(_checked(window)[0].kernel, x.shape[3]), None, 0, 1)
        return self.tiles(x, window)

    def join(self, images: Tensor, like: Tensor) -> Tensor:
        return images if len(images) == len(like) else _Retile.apply(images, len(like))

    def transposed(
        self, x: Tensor, window: Window, planar: tuple[int, int]
    ) -> tuple[Window, tuple[int, int]]:
        rows, columns = map(_centred, _checked(window))
        return Window(rows, columns), pair(_grid(x).nside * rows.stride)

    def resize(self, x: Tensor, resize: Resize) -> Tensor:
        if x.shape[2:] == (1, 1):  # spreading pooled features
            return resize.planar(x)
        n, (height, side) = _grid(x).nside, resize.output_size(x)
        if height not in (side, FACES * side) or side.bit_count() != 1:
            raise InputError(
                f"cannot resize HEALPix faces of side {n} to {(height, side)}; scale by a power of 2"
            )
        if not resize.blends or side == n:
            return resize.to(x, FACES * side, side)
        margin = max(n // side, 1) * (2 if resize.mode == "bicubic" else 1)
        tiles, trim = self.surround(x, margin, margin), margin * side // n
        blended, cover = (
            self.join(
                resize.to(images, side + 2 * trim, side + 2 * trim)[:, :, trim:-trim, trim:-trim], like
            )
            for images, like in ((tiles.images, x), (tiles.cover(), x[:1]))
        )
        return blended / cover

    def adaptive_pool(
        self, pool: Callable[..., Any], input: Tensor, output_size: Size, *args: Any, **kwargs: Any
    ) -> Any:
        pooled = pool(input, output_size, *args, **kwargs)
        bins = tree_leaves(pooled)[0]
        if bins.shape[-2:] != (1, 1) and not _is_faces(bins):
            raise InputError(
                f"adaptive pooling to {output_size} has no meaning on HEALPix, where it pools to 1"
            )
        return pooled


class _Retile(torch.autograd.Function):
    """Cut or stack images along their rows, to get `count` of them.

    Autograd is not told that this is a view: an in-place activation on a view costs two more copies in
    the backward pass, and nothing else holds the input.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor, count: int) -> Tensor:
        ctx.count, channels, _, width = images.shape
        return images.permute(0, 2, 3, 1).reshape(count, -1, width, channels).permute(0, 3, 1, 2).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Retile.apply(gradient, ctx.count), None


def _checked(window: Window) -> tuple[Axis, Axis]:
    if window.rows.stride != window.columns.stride or window.rows.stride.bit_count() != 1:
        raise InputError(
            f"stride {window.stride} has no meaning on HEALPix, where a stride of 2^j goes down j levels"
        )
    return window.rows, window.columns


def _centred(axis: Axis, always: bool = False) -> Axis:
    """Pad a window whose own padding only decided the size of a planar map, not where the window sits."""
    if axis.span <= axis.stride and not always:
        return axis
    if always or (axis.before == axis.after and (axis.before == 0 or axis.stride == 1)):
        return axis._replace(
            before=axis.span // 2 if axis.kernel % 2 else max(axis.span - axis.stride, 0) // 2
        )
    return axis


def _on_face(axis: Axis, n: int) -> Axis:
    return _centred(axis, always=n == 1 and axis.stride > 1)._replace(stride=min(axis.stride, n))


def _nested_grid(x: Tensor) -> Healpix | None:
    return Healpix.of_length(x.shape[2]) if x.dim() == 3 else None


def _is_faces(x: Tensor) -> bool:
    return x.dim() == 4 and x.shape[2] == FACES * x.shape[3] and x.shape[3].bit_count() == 1


def _grid(x: Tensor) -> Healpix:
    if not _is_faces(x):
        raise _not_faces(x)
    return Healpix(x.shape[3].bit_length() - 1)


def _not_nested(x: Tensor) -> InputError:
    way_out = "make the map on sz.Healpix(level), and give it a batch and a channel dimension"
    if x.dim() == 4:
        way_out = "an equirect image needs sz.convert(model, 'swhdc'), or else " + way_out
    return InputError(
        "expected HEALPix maps (batch, channels, 12·4^level), with 12, 48, 192, 768, 3072, 12288, … "
        f"pixels, got {shape_of(x)}; {way_out}"
    )


def _not_faces(x: Tensor) -> InputError:
    return InputError(
        f"inside a HEALPix network a map is (batch, channels, 12·n, n) with n a power of 2, "
        f"got {shape_of(x)}; sz.nn.functional.nested_to_faces gives that layout"
    )


def _reordered(x: Tensor, order: Stencil) -> Tensor:
    return order(x) if x.is_floating_point() else order(x.double()).to(x.dtype)


@planned
def _reorder(grid: Healpix, to_faces: bool) -> Stencil:
    n, (face, x, y) = grid.nside, grid.coordinates()
    nested, faces = Layout(1, grid.size), Layout(FACES * n, n)
    to_nested = Stencil.from_taps(_face_pixel(n, face, x, y), 1, faces, nested)
    return Stencil(to_nested.matrix.T.tocsr(), nested, faces) if to_faces else to_nested


@planned
def _halo(grid: Healpix, top: int, left: int, height: int, width: int) -> Stencil:
    n = grid.nside
    face, row, column = np.ogrid[:FACES, -top : height - top, -left : width - left]
    pixels = _face_pixel(n, *grid.across_edges(face, column, n - 1 - row))
    return Stencil.from_taps(pixels, 1, Layout(FACES * n, n), Layout(height, width, tiles=FACES))


def _face_pixel(n: int, face: Integers, x: Integers, y: Integers) -> Integers:
    """The place in the faces layout, which is negative for face −1."""
    return (face * n + n - 1 - y) * n + x
