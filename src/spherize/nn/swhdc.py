"""Spherically-weighted horizontally dilated convolution (Stringhini, da Silveira and Jung), eq. 3 to 5.

The paper sums N convolutions of horizontal dilation 1 to N, with weights that depend on the output row
alone. Blending along a row commutes with the product by the kernel, so one dense product and one stencil
give the same sum, in either order.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.nn import dense
from spherize.nn.blocks import Layer, in_blocks
from spherize.nn.swhdc_bands import in_bands
from spherize.nn.swhdc_taps import Taps
from spherize.nn.window import Axis, Window
from spherize.stencil import Layout, Stencil, needs_plain_operators, planned

# A stencil pays by the row, so with fewer channels the kernel's rows are stacked into longer ones first.
THIN_CHANNELS = 16


def swhdc(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Tensor:
    """Equation 5, for a kernel of odd width. The result is channels-last."""
    outputs, inputs, kernel_height, kernel_width = weight.shape
    if torch.compiler.is_exporting() and (groups > 1 or inputs < dense.VECTOR_CHANNELS):
        return in_bands(x, weight, bias, groups, taps)
    # Multiplying first computes every input column, and so wastes what a stride skips.
    if groups > 1 or (taps.window.columns.stride == 1 and outputs <= kernel_height * inputs):
        layer, row_values = _multiply_then_blend(weight, bias, groups, taps), taps.width * outputs
    else:
        layer, row_values = (
            _sample_then_multiply(weight, bias, taps),
            taps.output_width * kernel_height * inputs,
        )
    return in_blocks(layer, x, taps.output_height * row_values * kernel_width)


def _multiply_then_blend(weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Layer:
    """One k×1 convolution with a set of outputs for each kernel column; then shift and blend the sets."""
    rows, sets = taps.window.rows, taps.window.columns.kernel
    stacked = weight.permute(3, 0, 2, 1).contiguous().flatten(0, 1).unsqueeze(2).permute(0, 3, 1, 2)
    if bias is not None:  # the centre column is never shifted, so it carries the bias once
        bias = F.pad(bias, (sets // 2 * len(bias),) * 2)
    # With groups, each kernel column needs groups of its own for its outputs to lie together.
    copies = sets if groups > 1 else 1

    def layer(x: Tensor) -> Tensor:
        if copies > 1:
            x = (
                x.permute(0, 2, 3, 1)
                .unsqueeze(3)
                .expand(-1, -1, -1, copies, -1)
                .flatten(3)
                .permute(0, 3, 1, 2)
            )
        if not needs_plain_operators():
            x = x.contiguous(memory_format=torch.channels_last)
        vertical = (rows.stride, 1), (rows.before, 0), (rows.dilation, 1)
        return _blend(taps)(dense.conv2d(x, stacked, bias, *vertical, groups * copies))

    return layer


def _sample_then_multiply(weight: Tensor, bias: Tensor | None, taps: Taps) -> Layer:
    """Blend every tap of a window into its pixel's channels; then one 1×1 convolution."""
    flat = weight.permute(0, 3, 2, 1).reshape(len(weight), -1, 1, 1)
    if weight.shape[1] >= THIN_CHANNELS:
        return lambda x: F.conv2d(_sample(taps)(x), flat, bias)
    one_row = taps._replace(height=taps.output_height, window=Window(Axis(1), taps.window.columns))
    return lambda x: F.conv2d(_sample(one_row)(_stack_rows(taps)(x)), flat, bias)


@planned
def _blend(taps: Taps) -> Stencil:
    (columns, weights), height, sets = taps.columns(), taps.output_height, taps.window.columns.kernel
    pixels = np.arange(height)[:, None, None, None] * taps.width + columns
    source, target = Layout(height, taps.width, sets), Layout(height, taps.output_width)
    return Stencil.from_taps(pixels * sets + np.arange(sets)[:, None], weights, source, target)


@planned
def _sample(taps: Taps) -> Stencil:
    columns, weights = taps.columns()
    pixels = taps.rows()[:, None, None, :, None] * taps.width + columns[:, :, :, None]
    target = Layout(taps.output_height, taps.output_width, math.prod(taps.window.kernel))
    return Stencil.from_taps(pixels, weights[:, :, :, None], Layout(taps.height, taps.width), target)


@planned
def _stack_rows(taps: Taps) -> Stencil:
    pixels = taps.rows()[:, None] * taps.width + np.arange(taps.width)[:, None]
    target = Layout(taps.output_height, taps.width, taps.window.rows.kernel)
    return Stencil.from_taps(pixels, 1, Layout(taps.height, taps.width), target)
