"""The arithmetic of padding and cropping a map.

The circle of a map is its columns less those that reach past the seam. A tensor that holds fewer columns
than its circle is a part of a map, such as a tile.
"""

import torch
from torch import Tensor

from spherize._ops.face_layout import is_faces
from spherize._ops.healpix import HealpixOps
from spherize._ops.pads import NO_PADS, Extent, Pads
from spherize.conversion.call import Call
from spherize.conversion.tracker import size_at
from spherize.errors import NoSphericalForm

PART = "a part of a map's columns, such as a tile or a crop, which does not close around the sphere"
STRETCHED = (
    "it pads a map to fit its strides and runs on the padding, and a circle of this width does not close "
    "at those strides; give it a width that is a multiple of them"
)
# A map that keeps this share of its rows still spans the sphere, as after a few windows without padding.
MOST_ROWS = 0.75
_FAR = 2**20  # more columns than any pad makes up for


def padded(call: Call, y: Tensor, extent: Extent, change: Pads) -> Tensor:
    """Record that `y` is a map of that extent, padded by `change`."""
    total, tracker = extent.pads.plus(change), call.tracker
    if max(change[:2]) > 0:
        if extent.spare_columns < 0 and min(total[:2]) < 0 < max(total[:2]) and not tracker.is_recomputing:
            raise NoSphericalForm(f"it pads {PART}; pad first and crop after, or use torch.roll")
        extent = extent._replace(is_filled=False)
    rows = _spare_rows(call, y, extent, total) if min(total[2:]) < 0 else total[2:]
    return settled(call, y, extent._replace(pads=Pads(*total[:2], *rows)))


def cropped(
    call: Call,
    x: Tensor,
    extent: Extent,
    change: Pads,
    y: Tensor,
    is_view: bool = True,
    must_fill: bool = False,
) -> Tensor:
    """What cropping `x` by `change` gives, which on the plane is `y`."""
    tracker, total, size = call.tracker, extent.pads.plus(change), size_at(y, extent.dims)
    if change == NO_PADS and not must_fill:
        return tracker.tag(y, extent)
    if isinstance(call.ops, HealpixOps):
        return _cropped_faces(call, x, extent, change, y)
    if 0 in size:
        return y
    if change[:2] != (0, 0) and tracker.is_rounded and size in tracker.sizes:
        if tracker.is_stretched and not total.is_shift:
            raise NoSphericalForm(STRETCHED)
        if extent.spare_columns == 0:  # it undoes a stride that did not divide the circle
            return y
    extent_now = extent._replace(pads=Pads(*total[:2], *_spare_rows(call, y, extent, total)))
    if max(total[:2]) > 0 and not extent.is_filled:
        if min(total[:2]) >= 0 and not must_fill:
            return tracker.tag(y, extent_now)

        def fill() -> Tensor:
            """Columns that were cut off on one side come back on the other, in place of the filler."""
            (rows, columns), circle = extent.dims, size_at(x, extent.dims)[1] - extent.spare_columns
            bare = x.narrow(rows, -change.top, size[0]).narrow(columns, extent.pads.left, circle)
            turned = bare.roll(total.left, columns)
            return (
                turned
                if size[1] == circle
                else torch.cat([turned] * -(-size[1] // circle), columns)
                .narrow(columns, 0, size[1])
                .clone()
            )

        y = call.in_place_of(y, fill) if is_view else fill()
    if total.left + total.right < 0 < extent.spare_columns:  # any of its columns could have been the first
        return as_part(call, y, extent_now)
    return recentred(call, y, extent_now, total.left, total.left + total.right)


def strided(call: Call, y: Tensor, extent: Extent, change: Pads, width: int, step: int) -> Tensor:
    """Record that `y` has every `step`-th column of a cropped map, which had `width` columns."""
    if isinstance(call.ops, HealpixOps):
        return settled(call, y, Extent()) if is_faces(y) else y
    circle, count = width - extent.spare_columns, size_at(y, extent.dims)[1]
    total, band = extent.pads.plus(change), min(extent.pads.top + extent.pads.bottom, 0)
    if extent.spare_columns < 0 or total.left + total.right <= -step:
        return as_part(call, y, extent)
    spare = max(count - circle_after(call, extent, circle, step, count), 0)
    return recentred(call, y, extent._replace(pads=Pads(bottom=band)), -(-total.left // step), spare)


def as_part(call: Call, y: Tensor, extent: Extent) -> Tensor:
    """Record that `y` is a part of a map, at a place on the circle that is no longer known."""
    return call.tracker.tag(y, extent._replace(pads=Pads(-_FAR, -_FAR)))


def circle_after(call: Call, extent: Extent, circle: int, stride: int, outputs: int) -> int:
    """The circle of a strided result. If the stride does not divide the last, no column of it repeats."""
    if circle % stride == 0:
        return circle // stride
    if circle > stride:
        call.tracker.is_rounded = True
        if extent.spare_columns > 0:
            call.tracker.is_stretched = True
    return outputs


def recentred(call: Call, y: Tensor, extent: Extent, left: int, spare: int) -> Tensor:
    """Record that `y` has no filler, and `spare` columns past its circle, about `left` of them first."""
    left = min(max(left, 0), spare) if spare >= 0 else left
    return settled(call, y, Extent(Pads(left, spare - left, *extent.pads[2:]), True, extent.dims))


def settled(call: Call, y: Tensor, extent: Extent) -> Tensor:
    """Record the extent of `y`, or its size if it is a whole map."""
    if extent.pads == NO_PADS and extent.dims[0] < extent.dims[1]:
        call.tracker.note_whole(y, extent.dims)
    return call.tracker.tag(y, extent)


def _spare_rows(call: Call, y: Tensor, extent: Extent, total: Pads) -> tuple[int, int]:
    """Rows stay planar, so a pad on one side makes up for a crop on the other."""
    spare, size = total.top + total.bottom, size_at(y, extent.dims)
    if spare >= 0:
        return (top := min(max(total.top, 0), spare)), spare - top
    is_whole = size in call.tracker.sizes or size[0] >= MOST_ROWS * (size[0] - spare)
    return 0, 0 if is_whole else spare


def _cropped_faces(call: Call, x: Tensor, extent: Extent, change: Pads, y: Tensor) -> Tensor:
    old, total = extent.pads, extent.pads.plus(change)
    if min(total) >= 0:
        return call.tracker.tag(y, extent._replace(pads=total))
    height, width = size_at(x, extent.dims)
    if height - old.top - old.bottom != 12 * (width - extent.spare_columns):  # no map
        return y
    if not total.is_shift or x.dim() != 4 or extent.dims != (-2, -1):
        raise NoSphericalForm("cropping the faces of a HEALPix map has no meaning on the sphere")
    assert call.ops is not None
    return call.ops.shift(call.tracker.tag(x, extent), tuple(change))
