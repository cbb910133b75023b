"""The planar convolution that does every layer's dense product."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._conv.window import Size, pair

# With AVX2, oneDNN gives a wrong weight gradient, or hangs, for a strided 1×1 convolution of channels-last
# maps that have fewer channels than one vector holds.
VECTOR_CHANNELS = 8


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """`F.conv2d`, safe for channels-last maps."""
    is_thin = weight.shape[2:] == (1, 1) and weight.shape[1] < VECTOR_CHANNELS
    if is_thin and pair(stride) != (1, 1) and (isinstance(padding, str) or pair(padding) == (0, 0)):
        down, across = pair(stride)
        input, stride = input[..., ::down, ::across], 1
    return _safely(F.conv2d, input, weight, bias, dilation, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Tensor:
    """`F.conv_transpose2d`, safe for channels-last maps."""
    options = stride, padding, output_padding, groups, dilation
    return _safely(F.conv_transpose2d, input, weight, bias, dilation, *options)


def needs_float32(x: Tensor, dilation: Size) -> bool:
    """oneDNN's half-precision weight gradient of a dilated channels-last layer is wrong, or crashes."""
    return x.dtype in (torch.bfloat16, torch.float16) and x.is_cpu and pair(dilation) != (1, 1)


def autocast_type(x: Tensor) -> torch.dtype | None:
    """The type to which autocast would cast a convolution of `x`, if any."""
    device = "cpu" if x.is_cpu else x.device.type
    if device == "meta" or not torch.is_autocast_enabled(device) or x.dtype == torch.float64:
        return None
    return torch.get_autocast_dtype(device)


def autocast(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
    """As autocast would cast a convolution's arguments. Doing so first also halves a stencil's work."""
    if (dtype := autocast_type(x)) is None:
        return x, weight, bias
    return x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)


def _safely(
    convolve: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Any, dilation: Size, *options: Any
) -> Tensor:
    if torch.is_grad_enabled() and pair(dilation) != (1, 1):
        x, weight, bias = autocast(x, weight, bias)
        if needs_float32(x, dilation) and x.dtype == weight.dtype:
            with torch.autocast("cpu", enabled=False):
                y = convolve(x.float(), weight.float(), None if bias is None else bias.float(), *options)
            return y.to(x.dtype)
    return convolve(x, weight, bias, *options)


def fusable(y: Tensor) -> Tensor:
    """`y`. In ONNX it passes through a convolution that changes nothing.

    Runtimes fold batch norm, an activation and a residual sum into a convolution, but not into a stencil.
    """
    if not (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()):
        return y
    return F.conv2d(y, torch.tensor([[[[1.0]]]] * y.shape[1]).to(y), groups=y.shape[1])
