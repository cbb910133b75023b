"""Spherically-weighted horizontally dilated convolution (Stringhini, da Silveira and Jung), eq. 3 to 5.

The paper sums N convolutions of horizontal dilation 1 to N, with weights that depend on the output row
alone. Blending along a row commutes with the product by the kernel, so one dense product and one stencil
give the same sum, in either order.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.grids.equirect import row_colatitudes
from spherize.grids.grid import Floats, Integers
from spherize.nn import dense
from spherize.nn.blocks import Layer, in_blocks
from spherize.nn.window import Axis, Window
from spherize.stencil import Layout, Stencil, needs_plain_operators, planned

# A stencil pays by the row, so with fewer channels the kernel's rows are stacked into longer ones first.
THIN_CHANNELS = 16


def ideal_dilation(height: int, max_dilation: int) -> Floats:
    """Equation 3: R = min(N, 1 / sin φ), for each row."""
    return np.minimum(max_dilation, 1 / np.sin(row_colatitudes(height)))


def dilation_weights(height: int, max_dilation: int) -> tuple[Integers, Floats]:
    """Equation 4: the two whole dilations around each row's R, and their weights. Both are (height, 2)."""
    ideal = ideal_dilation(height, max_dilation)[:, None]
    dilations = ideal.astype(np.int64) + np.arange(2)
    return dilations, 1 - np.abs(ideal - dilations)


class Taps(NamedTuple):
    """Everything that decides which pixels a layer reads."""

    height: int
    width: int
    window: Window
    max_dilation: int
    output_width: int

    @property
    def output_height(self) -> int:
        return self.window.rows.planar_outputs(self.height)

    def rows(self) -> Integers:
        """The row that each tap reads, negative in the padding: (output height, kernel height)."""
        axis = self.window.rows
        tops = np.arange(self.output_height) * axis.stride - axis.before
        rows = tops[:, None] + np.arange(axis.kernel) * axis.dilation
        return np.where(rows < self.height, rows, -1)

    def columns(self) -> tuple[Integers, Floats]:
        """The two columns that each tap blends, and their weights: (*output shape, kernel width, 2)."""
        axis = self.window.columns
        dilations, weights = dilation_weights(self.output_height, self.max_dilation)
        centres = axis.centres(self.output_width)
        columns = centres[:, None, None] + axis.offsets()[:, None] * dilations[:, None, None]
        return columns % self.width, weights[:, None, None]


def swhdc(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Tensor:
    """Equation 5, for a kernel of odd width. The result is channels-last."""
    outputs, inputs, kernel_height, kernel_width = weight.shape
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
