"""The Spherical Transformer's layers (Du, Cao, Cai, Yan and Zhang, section 3.2), on the faces layout.

Pointwise layers, normalisation and 2×2 pooling are already right there. Any other window is right once each
face has a halo from its neighbours, which copies a map once where the paper's gather copies it nine times.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from spherize._conv.tiles import Tiles
from spherize._conv.window import Axis, Window, pair, size_of
from spherize._ops.base import Resize, SphericalOps, operation
from spherize._ops.face_layout import (
    faces_grid,
    faces_to_nested,
    halo,
    is_faces,
    is_nested,
    nested_to_faces,
    not_faces,
    not_nested,
)
from spherize._ops.pads import recorded_pads
from spherize._ops.tensors import is_recomputing, map_tensors, tensors_in
from spherize.errors import NoSphericalForm
from spherize.grids.healpix import FACES


@dataclass(frozen=True)
class HealpixOps(SphericalOps):
    """A window acts as the planar one does on a face with a halo from the eight faces around it."""

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return self.call_with(function, args, kwargs, ())

    def call_with(self, function: Callable[..., Any], args: Any, kwargs: Any, others: Sequence[int]) -> Any:
        """`others` are the places, among the tensors, of those that are no maps whatever their shape."""
        tensors = tensors_in(args, kwargs)
        if is_recomputing() and any(x.dim() == 4 and x.shape[2:] != (1, 1) for x in tensors):
            return function(*args, **kwargs)
        if not others and not any(is_nested(x) for x in tensors):
            for x in tensors:
                if x.dim() > 2 and x.shape[2:] != (1, 1):
                    raise not_nested(x)
        inner = [
            self.from_nested(x) if is_nested(x) and i not in others else x for i, x in enumerate(tensors)
        ]
        args, kwargs = map_tensors(lambda x: inner.pop(0), (args, kwargs))
        return map_tensors(lambda y: self.to_nested(y) if is_faces(y) else y, function(*args, **kwargs))

    @operation
    def from_nested(self, input: Tensor) -> Tensor:
        """NESTED maps (B, C, 12·n²) in the faces layout (B, C, 12·n, n), channels-last."""
        return nested_to_faces(input)

    @operation
    def to_nested(self, input: Tensor) -> Tensor:
        """Maps in the faces layout (B, C, 12·n, n) as NESTED (B, C, 12·n²)."""
        return faces_to_nested(input)

    def needs_batch(self, x: Any) -> bool:
        return isinstance(x, Tensor) and x.dim() == 2 and is_nested(x[None])

    def as_batch(self, x: Tensor) -> Tensor:
        raise not_faces(x) if x.dim() == 3 else not_nested(x)

    def absorb_pads(self, x: Tensor, window: Window) -> tuple[Tensor, Window]:
        return recorded_pads(x).move(x, window)

    def tiles(self, x: Tensor, window: Window) -> Tiles:
        if window.kernel == x.shape[2:] and not window.is_padded:  # the whole sphere, or pooled features
            return Tiles(x, window)
        grid = faces_grid(x)
        rows, columns = _on_face(window, grid.nside)
        unpadded = Window(Axis(*rows[:3]), Axis(*columns[:3]))
        if _stay_inside(rows, columns):
            return Tiles(x, unpadded)
        return Tiles(x, unpadded, halo(grid, rows, columns))

    def treatment(self, kernel: tuple[int, int] | None) -> str:
        return "healpix"

    def pool_tiles(self, x: Tensor, window: Window) -> Tiles:
        # A face stops shrinking at one pixel, so a pool of whole blocks must not outgrow it.
        if window.rows == window.columns == Axis(*window.stride) and is_faces(x):
            window = Window.of(min(_checked(window)[0].kernel, size_of(x)[1]), None, 0, 1)
        return self.tiles(x, window)

    def transposed(
        self, x: Tensor, window: Window, planar: tuple[int, int]
    ) -> tuple[Window, tuple[int, int]]:
        rows, columns = map(_centred, _checked(window))
        return Window(rows, columns), pair(faces_grid(x).nside * rows.stride)

    def resize(self, x: Tensor, resize: Resize) -> Tensor:
        if x.shape[2:] == (1, 1):  # spreading pooled features
            return resize.planar(x)
        n, (height, side) = faces_grid(x).nside, resize.output_size(x)
        if height not in (side, FACES * side) or side.bit_count() != 1:
            raise NoSphericalForm(
                f"cannot resize HEALPix faces of side {n} to {(height, side)}; scale by a power of 2"
            )
        if not resize.blends or side == n:
            return resize.to(x, FACES * side, side)
        margin = max(n // side, 1) * (2 if resize.mode == "bicubic" else 1)
        tiles, trim = self.surround(x, margin, margin), margin * side // n
        blended, cover = (
            tiles.join(resize.to(images, side + 2 * trim, side + 2 * trim)[:, :, trim:-trim, trim:-trim])
            for images in (tiles.images, tiles.cover())
        )
        return blended / cover

    def check_bins(self, pooled: Tensor) -> None:
        if pooled.shape[-2:] != (1, 1) and not is_faces(pooled):
            raise NoSphericalForm(
                f"adaptive pooling to {size_of(pooled)} has no meaning on HEALPix, where it pools to 1"
            )


def _checked(window: Window) -> tuple[Axis, Axis]:
    if window.rows.stride != window.columns.stride or window.rows.stride.bit_count() != 1:
        raise NoSphericalForm(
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


def _on_face(window: Window, n: int) -> tuple[Axis, Axis]:
    """The window on a face of side `n`, where strides stop at level 0."""
    rows, columns = (
        _centred(axis, always=n == 1 and axis.stride > 1)._replace(stride=min(axis.stride, n))
        for axis in _checked(window)
    )
    return rows, columns


def _stay_inside(*axes: Axis) -> bool:
    """Whether no window leaves its face."""
    return all(axis.before == 0 and axis.span <= axis.stride for axis in axes)
