"""What each of PyTorch's spatial functions becomes on the sphere."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from spherize._conv import dense
from spherize._conv.window import Size
from spherize._ops.pads import NO_PADS, Pads
from spherize._ops.tensors import is_channels_last, tensors_in
from spherize.conversion import extents
from spherize.conversion.aliases import FOLLOWED, Function, functions_named
from spherize.conversion.call import Call
from spherize.conversion.cropping import as_part, settled
from spherize.conversion.errors import is_in_compiled_graph
from spherize.conversion.tracker import LIKE_ANOTHER, size_at
from spherize.conversion.windows import LAYERS, WINDOWS, keeps_circle, window
from spherize.errors import NoSphericalForm

ADAPTIVE_POOLS = (F.adaptive_avg_pool2d, F.adaptive_max_pool2d, F.adaptive_max_pool2d_with_indices)
SHUFFLES = (torch.pixel_shuffle, torch.pixel_unshuffle)
_LIKE_ANOTHER = dict.fromkeys(functions_named(" ".join(LIKE_ANOTHER)))
_DENSE: dict[Function, Function] = {F.conv2d: dense.conv2d, F.conv_transpose2d: dense.conv_transpose2d}


def run(call: Call, function: Function, args: Any, kwargs: Any) -> Any:
    """Call `function` as it acts on the running layer's grid, or on the plane if it is excluded."""
    if call.tables and _is_of_tables(call, function, args, kwargs):
        result = call.planar(function, args, kwargs)
        call.tables += tensors_in([result])
        return result
    if function in _RULES:
        if call.tracker.lost and args and function in _MOVES and call.tracker.is_lost(args[0]):
            result = call.planar(function, args, kwargs)
            call.tracker.lost += [size_at(y) for y in tensors_in([result]) if y.dim() > 2]
            return result
        if call.tracker.grown and args and function in _MOVES and call.ops is not None:
            return _keep_grown(call, function, args, kwargs)
        if call.ops is not None:
            return _RULES[function](call, function, *args, **kwargs)
        if function in WINDOWS:
            return _excluded_window(call, function, *args, **kwargs)
    result = call.planar(function, args, kwargs) if function in _FOLLOWED else function(*args, **kwargs)
    if call.tracker.is_active:
        call.tracker.carry(function, args, kwargs, result)
    return result


def _keep_grown(call: Call, function: Function, args: Any, kwargs: Any) -> Any:
    """What is cut from a map that is wider than on the plane is wider too."""
    tracker, known = call.tracker, len(call.tracker.sizes)
    result = _RULES[function](call, function, *args, **kwargs)
    if any(x.dim() > 2 and size_at(x) in tracker.grown for x in tensors_in(args[:1])):
        sizes = [size_at(y) for y in tensors_in([result]) if y.dim() > 2]
        tracker.grown += [size for size in sizes if size not in tracker.grown + tracker.sizes[:known]]
    return result


def _is_of_tables(call: Call, function: Function, args: Any, kwargs: Any) -> bool:
    """Whether a function reshapes, resizes or scales excluded tables. A learned window makes a map."""
    tensors = tensors_in(args, kwargs)[: 1 if function in _LIKE_ANOTHER else None]
    rest = [x for x in tensors if not any(x is table for table in call.tables)]
    if len(rest) == len(tensors) or (rest and function in WINDOWS):
        return False
    return all(isinstance(x, torch.nn.Parameter) for x in rest)


def _conv2d(call: Call, function: Function, *args: Any, **kwargs: Any) -> Tensor:
    tracker = call.tracker
    if len(args) < 5 or args[3:5] != ((1, 1), (0, 0)) or args[1].shape[2:] != (1, 1) or args[0].dim() != 4:
        if len(args) == 7 and not call.keeps_layout and keeps_circle(tracker, *args):
            assert call.ops is not None
            tracker.note_whole(y := call.ops.conv2d(*args))
        else:
            y = window(call, function, *args, **kwargs)
        aliases = call.aliases
        if (
            aliases is not None
            and aliases.is_contiguous
            and not is_dynamo_compiling()
            and args[1:]
            and is_channels_last(args[1])
        ):
            aliases.is_contiguous, aliases.mark = False, 0  # planar maps follow the layout of the weights
        return y
    # Half of a network's convolutions are pointwise, and stay as they are.
    y = (function if args[5:6] in ((), ((1, 1),)) else dense.conv2d)(*args, **kwargs)
    return tracker.tag(y, tracker.extent(args[0])) if tracker.is_active else y


def _excluded_window(call: Call, function: Function, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    y, extent = _DENSE.get(function, function)(input, *args, **kwargs), call.tracker.extent(input)
    if extent is not None and isinstance(y, Tensor) and size_at(y) == size_at(input):
        call.tracker.tag(y, extent._replace(is_filled=False))
    return y


def _adaptive_pool(
    call: Call, function: Function, input: Tensor, output_size: Size, *args: Any, **kwargs: Any
) -> Any:
    pooled = function(input, output_size, *args, **kwargs)
    bins, extent = pooled[0] if isinstance(pooled, tuple) else pooled, call.tracker.extent(input)
    assert call.ops is not None
    call.ops.check_bins(bins)
    if extent is not None and bins.shape[-1] == input.shape[-1]:
        call.tracker.tag(bins, extent._replace(pads=Pads(*extent.pads[:2])))
    return pooled


def _shuffle(call: Call, function: Function, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    y, tracker = function(input, *args, **kwargs), call.tracker
    extent, before, after = tracker.extent(input), size_at(input)[1], size_at(y)[1]
    if extent is None or extent.pads == NO_PADS:
        if extent is None and tracker.is_whole(input):
            tracker.note_whole(y)
        return tracker.tag(y, extent)
    circle, left = before - extent.spare_columns, extent.pads.left
    if extent.spare_columns < 0:
        return as_part(call, y, extent)
    if circle * after % before or (left * after % before and not extent.is_filled):
        tracker.lose(y, extent)
        return y
    left, spare = left * after // before, after - circle * after // before
    return settled(call, y, extent._replace(pads=Pads(left, spare - left, 0, min(extent.pads.bottom, 0))))


def _upsample_bilinear(call: Call, function: Function, *args: Any, **kwargs: Any) -> Tensor:
    kwargs.update(mode="bilinear", align_corners=True)
    return window(call, F.interpolate, *args, **kwargs)


def _refuse(call: Call, function: Function, *args: Any, **kwargs: Any) -> Any:
    if is_in_compiled_graph():
        return function(*args, **kwargs)
    raise NoSphericalForm(f"`{function.__name__}` has no spherical form")


# These read neighbours as on the plane, so running them would be silently wrong.
_PLANAR_ONLY = (
    F.unfold,
    F.fold,
    F.grid_sample,
    torch.grid_sampler,
    F.fractional_max_pool2d,
    F.fractional_max_pool2d_with_indices,
    torch.convolution,
)
_FOLLOWED = dict.fromkeys(FOLLOWED)
_MOVES = dict.fromkeys([*(extents.RULES.keys() - {Tensor.__setitem__}), *SHUFFLES])
_RULES: dict[Function, Function] = {
    **extents.RULES,
    **dict.fromkeys([*WINDOWS, *LAYERS], window),
    F.conv2d: _conv2d,
    F.upsample_bilinear: _upsample_bilinear,
    **dict.fromkeys(SHUFFLES, _shuffle),
    **dict.fromkeys(ADAPTIVE_POOLS, _adaptive_pool),
    **dict.fromkeys(_PLANAR_ONLY, _refuse),
}
FUNCTIONS = {*_RULES, *FOLLOWED}
