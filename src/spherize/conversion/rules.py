"""What each of PyTorch's spatial functions becomes on a surface."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.errors import NoSphericalForm
from spherize.nn import dense
from spherize.nn.pads import NO_PADS, Pads, carry_pads, record_pads, recorded_pads
from spherize.nn.surface import Surface
from spherize.nn.window import Size

Function = Callable[..., Any]

# Each becomes the surface's method of this name.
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
ADAPTIVE_POOLS = (F.adaptive_avg_pool2d, F.adaptive_max_pool2d, F.adaptive_max_pool2d_with_indices)


def run_on(surface: Surface | None, function: Function, args: Any, kwargs: Any) -> Any:
    """Call `function` as it acts on `surface`, or on the plane if there is none."""
    if function is Tensor.view:
        return _view(*args, **kwargs)
    if surface is None:
        if function is F.conv2d:
            return dense.conv2d(*args, **kwargs)
    elif function is F.conv2d and not kwargs and _is_pointwise(*args):
        return function(*args)
    elif function in WINDOWS:
        return getattr(surface, WINDOWS[function])(*args, **kwargs)
    elif function in _RULES:
        return _RULES[function](surface, function, *args, **kwargs)
    return carry_pads(args, function(*args, **kwargs))


def _is_pointwise(x: Any = None, weight: Any = None, bias: Any = None, *options: Any) -> bool:
    """Half of a network's convolutions are these, and each surface leaves them as they are."""
    is_plain = options[:2] == ((1, 1), (0, 0)) and weight.shape[2:] == (1, 1)
    return is_plain and x.dim() == 4 and recorded_pads(x) == NO_PADS


def _view(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Maps are channels-last inside a converted model, where the model's author could count on `view`."""
    if "dtype" in kwargs or (args and isinstance(args[0], torch.dtype)):
        return x.view(*args, **kwargs)
    return x.reshape(*args, *kwargs.values())


def _pad(
    surface: Surface,
    function: Function,
    input: Tensor,
    pad: list[int],
    mode: str = "constant",
    value: float | None = None,
) -> Tensor:
    pads = Pads(*pad[:4])
    if input.dim() == 4 and mode in ("circular", "reflect") and max(pads[:2]) >= input.shape[3]:
        # PyTorch refuses to go around more than once. The window replaces these columns anyway.
        planar = F.pad(F.pad(input, [0, 0, *pad[2:]], mode), pad[:2])
    else:
        planar = F.pad(input, pad, mode, value)
    return _repadded(surface, input, pads, planar) if not any(pad[4:]) or min(pads) >= 0 else planar


def _slice(surface: Surface, function: Function, x: Tensor, index: Any) -> Tensor:
    """A slice of a padded map crops its padding."""
    cuts = index if isinstance(index, tuple) else (index,)
    if recorded_pads(x) == NO_PADS or not all(isinstance(cut, slice) or cut is ... for cut in cuts):
        return x[index]
    gap = cuts.index(...) if ... in cuts else len(cuts)
    first, last = cuts[:gap], cuts[gap + 1 :]
    *leading, rows, columns = first + (slice(None),) * (x.dim() - len(first) - len(last)) + last
    height, width = x.shape[-2:]
    (top, bottom, down), (left, right, across) = _bounds(rows, height), _bounds(columns, width)
    whole = carry_pads((x,), x[tuple(leading)])
    crop = Pads(-left, right - width, -top, bottom - height)
    result = _repadded(surface, whole, crop, whole[..., top:bottom, left:right])
    return result if down == across == 1 else result[..., ::down, ::across]


def _bounds(cut: slice, size: int) -> tuple[int, int, int]:
    """`cut.indices(size)`, which torch 2.11 cannot compile."""
    kept = range(size)[cut]
    return kept.start, kept.stop, kept.step


def _repadded(surface: Surface, x: Tensor, pads: Pads, planar: Tensor) -> Tensor:
    """What padding or cropping `x` gives, which on the plane is `planar`."""
    total = pads.plus(recorded_pads(x))
    if min(total) >= 0:
        return record_pads(planar, total)
    return surface.shift(x, tuple(pads)) if total.is_shift and x.dim() == 4 else planar


def _adaptive_pool(
    surface: Surface, function: Function, input: Tensor, output_size: Size, *args: Any, **kwargs: Any
) -> Any:
    pooled = function(input, output_size, *args, **kwargs)
    surface.check_bins(pooled[0] if isinstance(pooled, tuple) else pooled)
    return pooled


def _upsample_bilinear(surface: Surface, function: Function, *args: Any, **kwargs: Any) -> Tensor:
    kwargs.update(mode="bilinear", align_corners=True)
    return surface.interpolate(*args, **kwargs)


def _refuse(surface: Surface, function: Function, *args: Any, **kwargs: Any) -> NoReturn:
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
_RULES: dict[Function, Function] = {
    F.pad: _pad,
    F.upsample_bilinear: _upsample_bilinear,
    Tensor.__getitem__: _slice,
    **dict.fromkeys(ADAPTIVE_POOLS, _adaptive_pool),
    **dict.fromkeys(_PLANAR_ONLY, _refuse),
}
