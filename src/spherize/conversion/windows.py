"""Convolutions, pools and resizing: which maps they may take, and the extent of what they give."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._conv.window import Axis, pair
from spherize._ops.equirect import EquirectOps
from spherize._ops.pads import NO_PADS, Extent, Pads
from spherize.conversion.aliases import Function
from spherize.conversion.call import Call
from spherize.conversion.cropping import PART, STRETCHED, as_part, circle_after, recentred
from spherize.conversion.tracker import PLAIN, Size, Tracker, size_at
from spherize.errors import InputError, NoSphericalForm
from spherize.nn import functional

# Each becomes the `SphericalOps` method of this name.
WINDOWS: dict[Function, str] = {
    F.conv2d: "conv2d",
    F.conv_transpose2d: "conv_transpose2d",
    F.max_pool2d: "max_pool2d",
    torch.max_pool2d: "max_pool2d",
    F.max_pool2d_with_indices: "max_pool2d_with_indices",
    F.avg_pool2d: "avg_pool2d",
    F.lp_pool2d: "lp_pool2d",
    F.interpolate: "interpolate",
    F.upsample: "interpolate",
    F.upsample_nearest: "interpolate",
}
# These bring their own operations.
LAYERS: dict[Function, str] = {
    functional.swhd_conv2d: "conv2d",
    functional.equirect_conv_transpose2d: "conv_transpose2d",
    functional.equirect_max_pool2d: "max_pool2d",
    functional.equirect_avg_pool2d: "avg_pool2d",
    functional.equirect_interpolate: "interpolate",
}
# The arguments after the input, as far as they decide the columns.
_MAX_POOL = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
_ARGUMENTS = {
    "conv2d": ("weight", "bias", "stride", "padding", "dilation"),
    "conv_transpose2d": ("weight", "bias", "stride", "padding", "output_padding", "groups", "dilation"),
    "max_pool2d": _MAX_POOL,
    "max_pool2d_with_indices": _MAX_POOL,
    "avg_pool2d": ("kernel_size", "stride", "padding", "ceil_mode"),
    "lp_pool2d": ("norm_type", "kernel_size", "stride", "ceil_mode"),
    "interpolate": ("size", "scale_factor", "mode"),
}
_TILED = f"it slides a window over {PART}; turn any tiling off, or exclude all that works on such parts"
_TRANSPOSED = "it slides a window over a transposed map, whose rows would join the poles"


def window(call: Call, function: Function, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    ops, tracker, is_layer = call.ops, call.tracker, function in LAYERS
    name = LAYERS[function] if is_layer else WINDOWS[function]
    operate = vars(function)["__wrapped__"] if is_layer else getattr(ops, name)
    if input.dim() != 4 and (input.dim() != 3 or name == "interpolate"):
        return operate(input, *args, **kwargs)
    extent = tracker.extent(input)
    if extent is not None and min(extent.dims) < -2:  # the record is of other dimensions
        extent = tracker.extent(tracker.tag(input, None))
    if extent is None and size_at(input) not in tracker.sizes:
        _check_origin(tracker, input)
        tracker.note_whole(input)
    is_equirect = is_layer or isinstance(ops, EquirectOps)
    options = {**dict(zip(_ARGUMENTS[name], args, strict=False)), **kwargs} if is_equirect else {}
    if extent is not None and is_equirect and not _is_whole(call, name, options, extent):
        result = getattr(F, name)(input, *args[: 6 if name == "conv2d" else None], **kwargs)
        for y in (result,) if isinstance(result, Tensor) else result:
            if size_at(y) == size_at(input) or extent.spare_columns >= 0:
                tracker.tag(y, extent)
            else:
                as_part(call, y, extent)
        return result

    result = operate(input, *args, **kwargs)
    if call.keeps_layout and call.is_contiguous:
        result = (
            result.contiguous() if isinstance(result, Tensor) else tuple(y.contiguous() for y in result)
        )
    for y in (result,) if isinstance(result, Tensor) else result:
        if is_equirect:
            _record(call, name, options, input, extent or PLAIN, y)
        else:
            tracker.note_whole(y)
    return result


def keeps_circle(
    tracker: Tracker,
    x: Tensor,
    weight: Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
) -> bool:
    """The common case, in which `window` would find nothing to check or record."""
    if (
        tracker.grown
        or x.dim() != 4
        or not type(stride) is type(padding) is type(dilation) is tuple
        or tracker.extent(x)
    ):
        return False
    size, overhang = size_at(x), dilation[-1] * (weight.shape[-1] - 1) - 2 * padding[-1]
    return size in tracker.sizes and size[1] % stride[-1] == 0 <= overhang < stride[-1]


def _check_origin(tracker: Tracker, x: Tensor) -> None:
    """A map of a new size is taken as whole, unless that size tells of a reshaping that is wrong."""
    (height, width), batch = size_at(x), x.shape[0]
    if tracker.is_recomputing:
        return
    if tracker.is_lost(x) and tracker.is_stretched:
        raise NoSphericalForm(STRETCHED)
    if tracker.is_lost(x):
        raise NoSphericalForm(
            "its input was padded, cropped or joined, and then moved in a way that hides where the seam "
            "is; pad right before the window"
        )
    if (width, height) in tracker.sizes and height > width:
        raise NoSphericalForm(_TRANSPOSED)
    if (
        type(batch) is type(tracker.batch) is int
        and not torch.compiler.is_dynamo_compiling()
        and x.dim() == 4
    ):
        pixels = [tracker.batch * rows * columns for rows, columns in tracker.sizes if columns > width]
        if batch > tracker.batch and batch * height * width in pixels and width > 1:
            raise InputError(_TILED)


def _is_whole(call: Call, name: str, options: dict[str, Any], extent: Extent) -> bool:
    """Whether the map has all its columns. If not, the window must stay within each, or is refused."""
    assert call.ops is not None
    if call.tracker.is_recomputing and extent.spare_columns >= 0:
        return True
    kernel = _kernel(options) if name != "interpolate" else (1, 1)
    follows_latitude = name == "conv2d" and call.ops.treatment(kernel) != "wrap"
    if extent.pads.bottom < 0 and follows_latitude:
        raise NoSphericalForm("it convolves a band of a map's rows, which would be taken for pole to pole")
    if extent.spare_columns >= 0 and extent.dims == PLAIN.dims:
        return True
    if name == "interpolate":
        is_local = options.get("mode", "nearest") in ("nearest", "nearest-exact")
    else:
        axis = _columns(options)
        is_local = axis.span <= axis.stride and axis.before == 0 and not follows_latitude
    if extent.dims != PLAIN.dims and (kernel != (1, 1) or not is_local or extent.pads != NO_PADS):
        raise NoSphericalForm(_TRANSPOSED)
    if not is_local:
        raise InputError(_TILED)
    return False


def _record(call: Call, name: str, options: dict[str, Any], x: Tensor, extent: Extent, y: Tensor) -> None:
    """Columns past the output's circle repeat it, and the next window must know."""
    tracker, size, (_, outputs) = call.tracker, size_at(x), size_at(y)
    width, left, is_filled = size[1], extent.pads.left, True
    circle, is_grown = (
        width - extent.spare_columns,
        size in tracker.grown and size_at(y) not in tracker.sizes,
    )
    if name == "interpolate":
        if width == 1:  # pooled features are spread over whatever size
            return
        if circle * outputs % width:
            raise NoSphericalForm(
                f"it resizes a padded map from {width} columns to {outputs}, where its circle of {circle} "
                "ends between two; resize before padding"
            )
        is_filled = extent.is_filled or options.get("mode", "nearest") not in (
            "nearest",
            "nearest-exact",
            "area",
        )
        left, circle = left * outputs // width, circle * outputs // width
    elif name == "conv_transpose2d":
        axis = _columns(options)
        is_filled = extent.is_filled or axis.span != axis.stride or axis.before > 0 or circle == width
        left = left * axis.stride + (axis.span - axis.stride) // 2 - axis.before
        circle = min(circle * axis.stride, outputs)
    else:
        axis = _columns(options)
        is_grown = is_grown or outputs > axis.planar_outputs(width, options.get("ceil_mode", False))
        left = -(-(left + axis.before - (axis.span - 1) // 2) // axis.stride)
        circle = circle_after(call, extent, circle, axis.stride, outputs)
    if is_grown:
        tracker.grown.append(size_at(y))
    band = min(extent.pads.bottom, 0)
    if outputs <= circle and not band:
        tracker.note_whole(y)
    elif is_filled:
        recentred(call, y, Extent(Pads(bottom=band)), left, outputs - circle)
    else:
        tracker.tag(y, Extent(Pads(left, outputs - circle - left, 0, band)))


def _kernel(options: dict[str, Any]) -> Size:
    kernel = options["weight"].shape[2:] if "weight" in options else options["kernel_size"]
    return pair(kernel)


def _columns(options: dict[str, Any]) -> Axis:
    kernel, dilation, padding = (
        _kernel(options)[1],
        _last(options.get("dilation", 1)),
        options.get("padding", 0),
    )
    stride = _last(options.get("stride") or (1 if "weight" in options else kernel))
    if not isinstance(padding, str):
        return Axis(kernel, stride, dilation, _last(padding), _last(padding))
    reach = dilation * (kernel - 1) if padding == "same" else 0
    return Axis(kernel, stride, dilation, reach // 2, reach - reach // 2)


def _last(size: Any) -> int:
    return int(size[-1] if isinstance(size, (tuple, list)) else size)
