"""A 1×1 convolution of channels-last maps as matrix products, one for each group."""

from collections.abc import Sequence

import torch
from torch import Tensor

from spherize._conv.dense import VECTOR_CHANNELS
from spherize.stencil import Layout
from spherize.stencil.pages import empty_result

# Without AVX-512, oneDNN's 1×1 gradients take twice a matrix product's time. With it, oneDNN has wider
# vectors than the BLAS uses on some processors.
BLAS_IS_FASTER = not torch.cpu.get_capabilities().get("avx512_f")


def is_faster(x: Tensor, weight: Tensor) -> bool:
    is_pointwise = weight.shape[2:] == (1, 1) and weight.shape[1] >= VECTOR_CHANNELS
    return BLAS_IS_FASTER and is_pointwise and x.is_cpu and x.dtype == weight.dtype == torch.float32


def product(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, out: Tensor | None) -> Tensor:
    y = _times(x, _filters(weight, groups).mT, out)
    return y if bias is None else y.add_(bias[:, None, None])


def gradients(
    grad_output: Tensor, x: Tensor, weight: Tensor, groups: int, needed: Sequence[bool], out: Tensor | None
) -> tuple[Tensor | None, ...]:
    """By the input, which goes into `out` if there is one, the weight and the bias."""
    grad_output = grad_output.contiguous(memory_format=torch.channels_last)
    return (
        _times(grad_output, _filters(weight, groups), out) if needed[0] else None,
        (_pixels(grad_output, groups).mT @ _pixels(x, groups)).view(weight.shape) if needed[1] else None,
        grad_output.sum((0, 2, 3)) if needed[2] else None,
    )


def _filters(weight: Tensor, groups: int) -> Tensor:
    return weight.reshape(groups, -1, weight.shape[1])


def _pixels(x: Tensor, groups: int) -> Tensor:
    """(groups, pixels, a group's channels)"""
    return Layout(*x.shape[2:]).flatten(x).reshape(-1, groups, x.shape[1] // groups).transpose(0, 1)


def _times(x: Tensor, matrices: Tensor, out: Tensor | None) -> Tensor:
    (groups, _, channels), (batch, _, height, width) = matrices.shape, x.shape
    y = empty_result(x, batch, groups * channels, height, width) if out is None else out
    torch.bmm(_pixels(x, groups), matrices, out=_pixels(y, groups))
    return y
