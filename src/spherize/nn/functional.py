"""The spherical layers as functions, with the arguments of their namesakes in `torch.nn.functional`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function
from torch.utils._pytree import tree_map_only

from spherize.nn.cylinder import Cylinder
from spherize.nn.memory_format import formatted, is_channels_last
from spherize.nn.window import Size

Function = TypeVar("Function", bound=Callable[..., Any])
_SEAM = Cylinder()


def _layer(function: Function) -> Function:
    """Be one operation to a converted model around it, and keep the caller's memory format."""

    @wraps(function)
    def call(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        if has_torch_function((input,)):
            return handle_torch_function(call, (input,), input, *args, **kwargs)
        channels_last = any(map(is_channels_last, (input, *args, *kwargs.values())))
        return tree_map_only(Tensor, lambda y: formatted(y, channels_last), function(input, *args, **kwargs))

    return cast(Function, call)


@_layer
def swhd_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
    max_dilation: int = 4,
) -> Tensor:
    """SWHDC on an equirect map (B, C, H, W): out[y] = Σₙ max(0, 1 − |R − n|) Fₙ[y].

    Fₙ is the convolution with its horizontal dilation times n, around the circle, and
    R = min(max_dilation, 1 / sin φ) at output row y. A kernel of even width only wraps.

    >>> import torch
    >>> swhd_conv2d(torch.ones(1, 3, 16, 32), torch.ones(8, 3, 3, 3), stride=2, padding=1).shape
    torch.Size([1, 8, 8, 16])
    """
    return Cylinder(max_dilation).conv2d(input, weight, bias, stride, padding, dilation, groups)


@_layer
def equirect_max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Max pooling that wraps in longitude."""
    return _SEAM.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@_layer
def equirect_avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Average pooling that wraps in longitude."""
    return _SEAM.avg_pool2d(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@_layer
def equirect_interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizing that wraps in longitude, between half-pixel centres there whatever `align_corners` says."""
    return _SEAM.interpolate(input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias)
