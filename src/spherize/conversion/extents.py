"""What pads, slices, flips, permutations and joins do to a map's extent.

Each rule takes the running call, PyTorch's function and its arguments.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._ops.healpix import HealpixOps
from spherize._ops.pads import NO_PADS, Extent, Pads
from spherize.conversion.aliases import Function, functions_named
from spherize.conversion.call import Call
from spherize.conversion.cropping import cropped, padded, recentred, strided
from spherize.conversion.tracker import PLAIN, size_at
from spherize.errors import NoSphericalForm

_PERMUTES, _MOVES = functions_named("permute"), functions_named("movedim moveaxis")


def pad(
    call: Call, function: Function, input: Tensor, pad: Any, mode: str = "constant", value: Any = None
) -> Tensor:
    """Pads first, and crops after. A pad only leaves a record, so it may presume a map."""
    extent = _map_extent(call, input) if input.dim() > 2 else None
    if extent is None and (input.dim() < 3 or (input.dim() != 4 and min(pad, default=0) < 0)):
        return F.pad(input, pad, mode, value)
    if extent is None or (any(pad[:2]) and extent.pads == NO_PADS and -1 not in extent.dims):
        extent = Extent(is_presumed=True)
    amounts = [int(amount) for amount in pad] + [0] * 6
    places = [-2 * dim - 2 + side for dim in extent.dims[::-1] for side in (0, 1)]
    sides = [amounts[place] if place < len(pad) else 0 for place in places]
    amounts = [max(n, 0) if place in places else n for place, n in enumerate(amounts[: len(pad)])]
    if mode in ("circular", "reflect") and extent.dims == PLAIN.dims and len(pad) == 4:
        # The poles do not meet. PyTorch will not go around twice, and a window replaces these columns.
        y = F.pad(input, [0, 0, *amounts[2:]], "constant" if mode == "circular" else mode)
        y = F.pad(y, [*amounts[:2], 0, 0], mode if max(amounts[:2]) < input.shape[-1] else "constant")
    else:
        y = F.pad(input, amounts, mode, value)
    y = padded(call, y, extent, Pads(*[max(n, 0) for n in sides]))
    if min(sides) >= 0:
        return y
    extent, change = (
        call.tracker.extent(y) or PLAIN._replace(dims=extent.dims),
        Pads(*[min(n, 0) for n in sides]),
    )
    kept = F.pad(y, [min(int(n), 0) if place in places else 0 for place, n in enumerate(pad)])
    return cropped(call, y, extent, change, kept, is_view=False)


def getitem(call: Call, function: Function, x: Tensor, index: Any) -> Tensor:
    y = call.planar(function, (x, index), {})
    if x.dim() < 3 or (extent := _map_extent(call, x)) is None:
        return y
    cuts = _spelled_out(x, index)
    if cuts is None or not all(isinstance(cut, slice) for cut in cuts[min(extent.dims) :]):
        if extent.pads != NO_PADS:
            call.tracker.lose(x, extent)
        return y
    height, width = size_at(x, extent.dims)
    rows, columns = range(height)[cuts[extent.dims[0]]], range(width)[cuts[extent.dims[1]]]
    change = Pads(-columns.start, columns.stop - width, -rows.start, rows.stop - height)
    is_strided = (rows.step, columns.step) != (1, 1)
    if extent.pads == NO_PADS:
        return (
            strided(call, y, extent, change, width, columns.step)
            if is_strided
            else cropped(call, x, extent, change, y)
        )

    def cut(x: Tensor, others: list[Any], down: slice, across: slice) -> Tensor:
        index = list(others)
        index[extent.dims[0]], index[extent.dims[1]] = down, across
        return call.planar(function, (x, tuple(index)), {})

    whole, untouched = cut(x, cuts, slice(None), slice(None)), [..., *[slice(None)] * -min(extent.dims)]
    if not is_strided:
        return cropped(call, whole, extent, change, y)
    if isinstance(call.ops, HealpixOps) or (max(extent.pads[:2]) > 0 and not extent.is_filled):
        view = cut(whole, untouched, slice(rows.start, rows.stop), slice(columns.start, columns.stop))
        filled = cropped(call, whole, extent, change, view, must_fill=True)
        y = cut(filled, untouched, slice(None, None, rows.step), slice(None, None, columns.step))
    return strided(call, y, extent, change, width, columns.step)


def setitem(call: Call, function: Function, x: Tensor, index: Any, value: Any) -> None:
    """Writing a map into a larger tensor pads it."""
    function(x, index, value)
    if not isinstance(value, Tensor) or x.dim() < 3 or value.dim() < 3:
        return
    cuts, extent, tracker = _spelled_out(x, index), _map_extent(call, value), call.tracker
    is_blank = tracker.extent(x) is None and not tracker.is_whole(x)
    if is_blank and tracker.is_lost(value):
        tracker.lose(x, PLAIN)
    is_map = extent is not None and extent.dims == PLAIN.dims
    if is_blank and is_map and extent and cuts and all(isinstance(cut, slice) for cut in cuts[-2:]):
        (height, width), (rows, columns) = size_at(x), size_at(value)
        down, across = range(height)[cuts[-2]], range(width)[cuts[-1]]
        if (len(down), len(across), down.step, across.step) == (rows, columns, 1, 1):
            padded(call, x, extent, Pads(across.start, width - across.stop, down.start, height - down.stop))
            if size_at(value) in tracker.grown:
                tracker.grown.append(size_at(x))
            return
    if tracker.is_active:
        tracker.carry(function, (x, index, value), {}, None)


def narrow(call: Call, function: Function, input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    y = call.planar(function, (input, dim, start, length), {})
    return _piece(call, input, dim, start, y) if input.dim() > 2 else y


def split(call: Call, function: Function, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    x = input
    pieces = call.planar(function, (x, *args), kwargs)
    dim, start, results = kwargs.get("dim", args[1] if len(args) > 1 else 0), 0, []
    if x.dim() < 3 or _map_extent(call, x) is None:
        return pieces
    for piece in pieces:
        results.append(_piece(call, x, dim, start, piece))
        start += piece.shape[dim]
    return tuple(results)


def flip(call: Call, function: Function, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    y = function(input, *args, **kwargs)
    if input.dim() < 3 or (extent := _map_extent(call, input)) is None:
        return y
    given = args or (kwargs["dims"],)
    dims = [_from_end(input, dim) for dim in (given[0] if isinstance(given[0], Sequence) else given)]
    return call.tracker.tag(y, _flipped(call, input, extent, dims))


def rot90(
    call: Call, function: Function, input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)
) -> Tensor:
    y = function(input, k, dims)
    if input.dim() < 3 or (extent := _map_extent(call, input)) is None:
        return y
    first, second = (_from_end(input, dim) for dim in dims)
    extent = _flipped(call, input, extent, [[], [second], [first, second], [first]][k % 4])
    swap = {first: second, second: first} if k % 2 else {}
    return _permuted(call, y, extent, [swap.get(dim, dim) for dim in extent.dims])


def permute(call: Call, function: Function, *args: Any, **kwargs: Any) -> Tensor:
    y, x = call.planar(function, args, kwargs), args[0] if args else kwargs["input"]
    if not call.tracker.is_active and (x.dim() < 3 or size_at(y) != size_at(x)[::-1]):
        return y
    options = [*args[1:], *(value for key, value in kwargs.items() if key != "input")]
    if x.dim() < 3 or (extent := _map_extent(call, x)) is None:
        return y
    order = list(range(-x.dim(), 0))
    if function in _PERMUTES:
        order = [order[dim] for dim in (options[0] if isinstance(options[0], Sequence) else options)]
    elif function in _MOVES:
        sources, places = ([dims] if isinstance(dims, int) else dims for dims in options)
        moves = sorted(
            (place % x.dim(), order[source]) for source, place in zip(sources, places, strict=True)
        )
        order = [dim for dim in order if dim not in [source for _, source in moves]]
        for place, source in moves:
            order.insert(place, source)
    else:
        first, second = options or (-2, -1)
        order[first], order[second] = order[second], order[first]
    return _permuted(call, y, extent, [order.index(dim) - x.dim() for dim in extent.dims])


def cat(call: Call, function: Function, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """Columns that are joined to a map pad it, and pieces of a circle are a map again."""
    y, tracker = function(tensors, *args, **kwargs), call.tracker
    dim = _from_end(y, args[0] if args else kwargs.get("dim", kwargs.get("axis", 0)))
    extents = [_map_extent(call, x) for x in tensors] if y.dim() > 2 and dim >= -3 else []
    first = next((extent for extent in extents if extent is not None), None)
    if first is None or dim not in first.dims:
        if tracker.is_active:
            tracker.carry(function, (tensors,), {}, y)
        return y
    if dim == first.dims[0]:  # rows
        pads = first.pads._replace(top=0, bottom=0)
        return tracker.tag(y, first._replace(pads=pads)) if pads != NO_PADS else y
    widths = [int(x.shape[dim]) for x in tensors]
    whole = [
        place for place, extent in enumerate(extents) if extent is not None and extent.spare_columns >= 0
    ]
    if whole and all(tensors[place] is tensors[whole[0]] for place in whole):
        place = whole[len(whole) // 2]
        extent = extents[place] or PLAIN
        return padded(call, y, extent, Pads(sum(widths[:place]), sum(widths[place + 1 :])))
    if not whole and _go_around(widths, extents):
        return recentred(call, y, first, 0, 0)
    tracker.lose(y, first)
    return y


def _go_around(widths: list[int], extents: list[Extent | None]) -> bool:
    """Whether the pieces are of one circle, and are as wide as it together."""
    spans = zip(widths, extents, strict=True)
    return all(
        extent is not None and width - extent.spare_columns == sum(widths) for width, extent in spans
    )


def _map_extent(call: Call, x: Tensor) -> Extent | None:
    """That of anything that is known to be a map, with its channels first or last."""
    tracker = call.tracker
    if (extent := tracker.extent(x)) is not None:
        return extent
    if tracker.is_whole(x):
        return PLAIN
    return Extent(dims=(-3, -2)) if x.dim() == 4 and tracker.is_whole(x, (-3, -2)) else None


def _from_end(x: Tensor, dim: int) -> int:
    return dim if dim < 0 else dim - x.dim()


def _spelled_out(x: Tensor, index: Any) -> list[Any] | None:
    """`index` with an entry for every dimension, unless one of its entries covers several."""
    cuts = list(index) if isinstance(index, tuple) else [index]
    masks = [cut for cut in cuts if isinstance(cut, Tensor) and cut.dtype == torch.bool and cut.dim() != 1]
    if masks or any(isinstance(cut, bool) for cut in cuts):
        return None
    gaps = [place for place, cut in enumerate(cuts) if cut is ...]
    gap, used = gaps[0] if gaps else len(cuts), len([cut for cut in cuts if cut is not None]) - len(gaps)
    return cuts[:gap] + [slice(None)] * (x.dim() - used) + cuts[gap + 1 :]


def _piece(call: Call, x: Tensor, dim: int, start: int, piece: Tensor) -> Tensor:
    if (extent := _map_extent(call, x)) is None:
        return piece
    if (dim := _from_end(x, dim)) not in extent.dims:
        return call.tracker.tag(piece, extent)
    size = int(x.shape[dim])
    start = int(start) if start >= 0 else int(start) + size
    ends = -start, start + int(piece.shape[dim]) - size
    change = Pads(
        *(ends if dim == extent.dims[1] else (0, 0)), *(ends if dim == extent.dims[0] else (0, 0))
    )
    return cropped(call, x, extent, change, piece)


def _flipped(call: Call, x: Tensor, extent: Extent, dims: list[int]) -> Extent:
    (left, right, top, bottom), (rows, columns) = extent.pads, extent.dims
    if isinstance(call.ops, HealpixOps) and (rows in dims or columns in dims):
        raise NoSphericalForm("flipping the faces of a HEALPix map has no meaning on the sphere")
    if columns in dims and size_at(x, extent.dims) in call.tracker.grown:
        raise NoSphericalForm(
            "it mirrors a map that has more columns than on the plane, which would displace it: an earlier "
            "window had no padding, or a stride that does not divide the width"
        )
    across, down = (
        (right, left) if columns in dims else (left, right),
        (bottom, top) if rows in dims else (top, bottom),
    )
    return extent._replace(pads=Pads(*across, *down))


def _permuted(call: Call, y: Tensor, extent: Extent, dims: list[int]) -> Tensor:
    moved = extent._replace(dims=(dims[0], dims[1]))
    if extent.is_presumed:  # it may be no map, as when channels that came last were padded
        call.tracker.lose(y, moved)
        return y
    return call.tracker.tag(y, moved if extent.pads != NO_PADS or moved.dims == (-1, -2) else None)


RULES: dict[Function, Function] = {
    F.pad: pad,
    Tensor.__getitem__: getitem,
    Tensor.__setitem__: setitem,
    Tensor.mT.__get__: permute,  # type: ignore[attr-defined]
    **dict.fromkeys(functions_named("narrow"), narrow),
    **dict.fromkeys(functions_named("chunk split split_with_sizes tensor_split"), split),
    **dict.fromkeys(functions_named("flip"), flip),
    **dict.fromkeys(functions_named("rot90"), rot90),
    **dict.fromkeys(_PERMUTES | _MOVES | functions_named("transpose swapaxes swapdims"), permute),
    **dict.fromkeys(functions_named("cat concat concatenate"), cat),
}
