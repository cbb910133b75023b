"""Convolution from a stencil that gathers each output pixel's taps, kernel row after kernel row."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from spherize._conv.dense import autocast_type
from spherize._conv.plan import ConvPlan
from spherize.stencil import Layout, Stencil, wide_kernels
from spherize.stencil.pages import empty_result
from spherize.stencil.products import as_array

# Gradients are summed in this many shares, however many threads there are, so that results repeat.
SHARES = 16


def dense_product(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, patches: Stencil) -> Tensor:
    return ConvPlan((patches,))(x, weight.permute(0, 2, 3, 1).reshape(weight.shape[0], -1, 1, 1), bias)


def depthwise(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, patches: Stencil) -> Tensor:
    if dtype := autocast_type(x):
        x = x.to(dtype)
    if torch.is_grad_enabled():
        return _Depthwise.apply(x, weight, bias, patches)
    return _depthwise(x, weight, bias, patches)


def in_weights_order(
    x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, patches: Stencil
) -> Tensor:
    """One matrix product, which reads the weights where they lie."""
    samples = patches(x).permute(0, 2, 3, 1)
    if weight.is_contiguous():
        samples = samples.unflatten(3, (patches.target.depth, weight.shape[1])).mT.flatten(3)
    matrix = (weight if weight.is_contiguous() else weight.permute(0, 2, 3, 1)).flatten(1)
    return F.linear(samples, matrix, bias).permute(0, 3, 1, 2)


def grouped(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, patches: Stencil) -> Tensor:
    """All taps lie in one row, where a group's channels stay together."""
    (height, width, taps, _), channels = patches.target, weight.shape[0]
    in_a_row = ConvPlan(
        (patches.reshaped(Layout(1, patches.target.rows)),), stride=(1, taps), groups=groups
    )
    return in_a_row(x, weight.flatten(2).unsqueeze(2), bias).reshape(x.shape[0], channels, height, width)


class _Depthwise(torch.autograd.Function):
    """One pass that samples and multiplies, since such a layer is bound by memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, patches: Stencil) -> Tensor:
        ctx.patches = patches
        ctx.save_for_backward(x, weight)
        return _depthwise(x, weight, bias, patches)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), patches, needed = ctx.saved_tensors, ctx.patches, ctx.needs_input_grad
        by_bias = gradient.sum((0, 2, 3)) if needed[2] else None
        if torch.is_grad_enabled():  # a gradient of the gradient needs autograd to see every step
            inputs = [z if z.requires_grad else z.detach().requires_grad_() for z in (x, weight)]
            y = grouped(inputs[0], inputs[1].to(x.dtype), None, len(weight), patches)
            return *torch.autograd.grad(y, inputs, gradient, create_graph=True), by_bias, None
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        by_input = _filtered(gradient, weight, patches, True) if needed[0] else None
        return (
            by_input,
            _by_filters(x, gradient, patches).view(weight.shape) if needed[1] else None,
            by_bias,
            None,
        )


def _depthwise(x: Tensor, weight: Tensor, bias: Tensor | None, patches: Stencil) -> Tensor:
    y = _filtered(x, weight, patches, False)
    return y if bias is None else y.add_(bias.view(-1, 1, 1))


def _rows(x: Tensor) -> NDArray[Any]:
    return as_array(Layout(*x.shape[2:]).flatten(x.detach()).contiguous())


def _filtered(x: Tensor, weight: Tensor, patches: Stencil, transposed: bool) -> Tensor:
    size = (patches.source if transposed else patches.target)[:2]
    y = empty_result(x, *x.shape[:2], *size)
    filters = weight.detach().flatten(1).T.float().contiguous().numpy()
    wide_kernels.blend_rows(
        *_by_pixel(patches, transposed), filters, _rows(x), _rows(y), wide_kernels.width_for(len(weight))
    )
    return y


def _by_filters(x: Tensor, gradient: Tensor, patches: Stencil) -> Tensor:
    channels, width = x.shape[1], wide_kernels.width_for(x.shape[1])
    whole = -(-channels // len(width)) * len(width)
    totals = np.zeros((SHARES, patches.target.depth, whole), np.float32)
    wide_kernels.filter_gradients(patches.arrays.table, _rows(x), _rows(gradient), totals, width)
    overlap = np.s_[whole - len(width) : 2 * whole - len(width) - channels]
    return torch.from_numpy(np.delete(totals.sum(axis=0), overlap, axis=1).T.copy())


def _by_pixel(patches: Stencil, transposed: bool) -> tuple[Any, NDArray[Any]]:
    """The table with a row for each pixel, and each entry's tap. It lives as long as the stencil does."""
    if transposed not in patches.derived:
        depth = patches.target.depth
        offsets, indices, weights, _ = (patches.transposed if transposed else patches).arrays.table
        if transposed:
            indices, taps = np.divmod(indices, np.uint32(depth))
        else:
            offsets, taps = (
                offsets[::depth].copy(),
                np.repeat(np.resize(np.arange(depth, dtype=np.uint16), len(offsets) - 1), np.diff(offsets)),
            )
        patches.derived[transposed] = (
            wide_kernels.table_of(offsets, indices, weights),
            taps.astype(np.uint16),
        )
    return patches.derived[transposed]
