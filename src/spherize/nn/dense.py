"""The planar convolution that does every layer's dense product."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.nn.window import Size, pair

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
    return F.conv2d(input, weight, bias, stride, padding, dilation, groups)


def fusable(y: Tensor) -> Tensor:
    """`y`. In ONNX it passes through a convolution that changes nothing.

    Runtimes fold batch norm, an activation and a residual sum into a convolution, but not into a stencil.
    """
    if not (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()):
        return y
    return F.conv2d(y, torch.tensor([[[[1.0]]]] * y.shape[1]).to(y), groups=y.shape[1])
