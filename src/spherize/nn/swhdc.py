"""Spherically-weighted horizontally dilated convolution (Stringhini, da Silveira and Jung), eq. 3 to 5.

The paper sums N convolutions of horizontal dilation 1 to N, with weights that depend on the output row
alone. Blending along a row commutes with the product by the kernel, so one dense product and one stencil
give the same sum, in either order.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.grids.equirect import row_colatitudes
from spherize.grids.grid import Floats, Integers
from spherize.nn.window import Axis, Window
from spherize.stencil import Layout, Stencil, planned

# A larger intermediate falls out of the CPU's cache, and glibc maps fresh pages for it at every call.
CPU_BLOCK_BYTES = 24 * 2**20


def ideal_dilation(height: int, max_dilation: int) -> Floats:
    """Equation 3: R = min(N, 1 / sin φ), for each row."""
    return np.minimum(max_dilation, 1 / np.sin(row_colatitudes(height)))


def dilation_weights(height: int, max_dilation: int) -> tuple[Integers, Floats]:
    """Equation 4: the two whole dilations around each row's R, and their weights. Both are (height, 2)."""
    ideal = ideal_dilation(height, max_dilation)[:, None]
    dilations = ideal.astype(np.int64) + np.arange(2)
    return dilations, 1 - np.abs(ideal - dilations)


def swhdc(
    x: Tensor, weight: Tensor, bias: Tensor | None, window: Window, groups: int, max_dilation: int, width: int
) -> Tensor:
    """Equation 5, with `width` output columns, for a kernel of odd width. The result is channels-last."""
    rows, columns = window.rows, window.columns
    height = rows.planar_outputs(x.shape[2])
    sampled = rows.kernel * x.shape[1]
    # Multiplying first computes every input column, and so wastes what a stride skips.
    multiply_first = groups > 1 or (columns.stride == 1 and weight.shape[0] <= sampled)
    order = _multiply_then_blend if multiply_first else _sample_then_multiply
    channels = columns.kernel * (weight.shape[0] if multiply_first else sampled)
    block = CPU_BLOCK_BYTES // (height * width * channels * x.element_size())
    blocks = x.split(max(block, 1)) if x.is_cpu and block < len(x) else (x,)
    outputs = order(blocks, weight, bias, window, groups, max_dilation, height, width)
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs)


def _multiply_then_blend(
    blocks: tuple[Tensor, ...],
    weight: Tensor,
    bias: Tensor | None,
    window: Window,
    groups: int,
    max_dilation: int,
    height: int,
    width: int,
) -> list[Tensor]:
    """One k×1 convolution with a group of outputs for each kernel column, then shift and blend those."""
    rows, columns = window.rows, window.columns
    taps = columns.kernel
    stacked = weight.permute(3, 0, 2, 1).contiguous().flatten(0, 1).unsqueeze(2).permute(0, 3, 1, 2)
    if bias is not None:  # the centre column is never shifted, so it carries the bias once
        bias = F.pad(bias, (taps // 2 * len(bias),) * 2)
    blend = _blend(height, blocks[0].shape[3], width, columns, max_dilation)
    outputs = []
    for x in blocks:
        x = x.contiguous(memory_format=torch.channels_last)
        if groups > 1:  # each kernel column gets groups of its own, so that its outputs lie together
            x = torch.cat([x] * taps, dim=1)
        products = F.conv2d(
            x, stacked, bias, (rows.stride, 1), (rows.before, 0), (rows.dilation, 1), groups * taps if groups > 1 else 1
        )
        outputs.append(blend(products))
    return outputs


def _sample_then_multiply(
    blocks: tuple[Tensor, ...],
    weight: Tensor,
    bias: Tensor | None,
    window: Window,
    groups: int,
    max_dilation: int,
    height: int,
    width: int,
) -> list[Tensor]:
    """Blend each tap of each window into channels, then one 1×1 convolution."""
    rows, columns = window.rows, window.columns
    flat = weight.permute(0, 3, 2, 1).reshape(len(weight), -1, 1, 1)
    outputs = []
    for x in blocks:
        if x.shape[1] < 16:
            stack = _stack_rows(x.shape[2], x.shape[3], rows)
            taps = _sample(height, x.shape[3], width, Window(Axis(1), columns), max_dilation)(stack(x))
        else:
            taps = _sample(x.shape[2], x.shape[3], width, window, max_dilation)(x)
        outputs.append(F.conv2d(taps, flat, bias))
    return outputs


def _tap_columns(height: int, width: int, outputs: int, axis: Axis, max_dilation: int) -> tuple[Integers, Floats]:
    """The two columns that each tap reads, and their weights: (height, outputs, kernel, 2)."""
    dilations, weights = dilation_weights(height, max_dilation)
    centres = np.arange(outputs) * axis.stride - axis.before + axis.span // 2
    offsets = (np.arange(axis.kernel) - axis.kernel // 2) * axis.dilation
    columns = centres[:, None, None] + offsets[:, None] * dilations[:, None, None]
    return columns % width, weights[:, None, None]


def _tap_rows(height: int, axis: Axis) -> Integers:
    """The row that each tap reads, negative in the padding: (outputs, kernel)."""
    tops = np.arange(axis.planar_outputs(height)) * axis.stride - axis.before
    rows = tops[:, None] + np.arange(axis.kernel) * axis.dilation
    return np.where(rows < height, rows, -1)


@planned
def _blend(height: int, width: int, outputs: int, axis: Axis, max_dilation: int) -> Stencil:
    columns, weights = _tap_columns(height, width, outputs, axis, max_dilation)
    pixels = np.arange(height)[:, None, None, None] * width + columns
    rows = pixels * axis.kernel + np.arange(axis.kernel)[:, None]
    return Stencil.from_taps(rows, weights, Layout(height, width, axis.kernel), Layout(height, outputs))


@planned
def _sample(height: int, width: int, outputs: int, window: Window, max_dilation: int) -> Stencil:
    rows = _tap_rows(height, window.rows)
    columns, weights = _tap_columns(len(rows), width, outputs, window.columns, max_dilation)
    pixels = rows[:, None, None, :, None] * width + columns[:, :, :, None]
    target = Layout(len(rows), outputs, window.rows.kernel * window.columns.kernel)
    return Stencil.from_taps(pixels, weights[:, :, :, None], Layout(height, width), target)


@planned
def _stack_rows(height: int, width: int, axis: Axis) -> Stencil:
    rows = _tap_rows(height, axis)
    pixels = rows[:, None] * width + np.arange(width)[:, None]
    return Stencil.from_taps(pixels, 1, Layout(height, width), Layout(len(rows), width, axis.kernel))
