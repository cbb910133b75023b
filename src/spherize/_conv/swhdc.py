"""Spherically-weighted horizontally dilated convolution (Stringhini, da Silveira and Jung), eq. 3 to 5.

The paper sums N convolutions of horizontal dilation 1 to N, with weights that depend on the output row
alone. Blending along a row commutes with the product by the kernel, so one dense product and one stencil
give the same sum, in either order.
"""

import math

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from spherize._conv import winograd
from spherize._conv.plan import ConvPlan
from spherize._conv.swhdc_taps import Taps
from spherize._conv.window import Axis, Window
from spherize.stencil import Layout, Stencil, planned


def by_winograd(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Tensor:
    return winograd.convolve(x, weight, bias, _to_products(taps), _from_products(taps), winograd.COLUMNS)


def with_stacked_rows(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Tensor:
    """A stencil pays by the row, so the kernel's rows are first stacked into longer ones."""
    one_row = taps._replace(height=taps.output_height, window=Window(Axis(1), taps.window.columns))
    plan = ConvPlan((_stack_rows(taps), patches(one_row)))
    return plan(x, weight.permute(0, 3, 2, 1).reshape(weight.shape[0], -1, 1, 1), bias)


def shift_and_blend(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Tensor:
    """One k×1 convolution with a set of outputs for each kernel column; then shift and blend the sets."""
    rows, sets = taps.window.rows, taps.window.columns.kernel
    stacked = weight.permute(3, 0, 2, 1).contiguous().flatten(0, 1).unsqueeze(2).permute(0, 3, 1, 2)
    if bias is not None:  # the centre column is never shifted, so it carries the bias once
        bias = F.pad(bias, (sets // 2 * len(bias),) * 2)
    # With groups, each kernel column needs groups of its own for its outputs to lie together.
    copies, groups = ((_copies(taps),), groups * sets) if groups > 1 else ((), 1)
    return ConvPlan(copies, _blend(taps), (rows.stride, 1), (rows.before, 0), (rows.dilation, 1), groups)(
        x, stacked, bias
    )


@planned
def _copies(taps: Taps) -> Stencil:
    source, sets = Layout(taps.height, taps.width), taps.window.columns.kernel
    return Stencil.from_taps(np.arange(source.rows).repeat(sets), 1, source, source._replace(depth=sets))


@planned
def _blend(taps: Taps) -> Stencil:
    (columns, weights), height, sets = taps.columns(), taps.output_height, taps.window.columns.kernel
    pixels = np.arange(height)[:, None, None, None] * taps.width + columns
    source, target = Layout(height, taps.width, sets), Layout(height, taps.output_width)
    return Stencil.from_taps(pixels * sets + np.arange(sets)[:, None], weights, source, target)


@planned
def patches(taps: Taps) -> Stencil:
    columns, weights = taps.columns()
    pixels = taps.rows()[:, None, :, None, None] * taps.width + columns[:, :, None]
    target = Layout(taps.output_height, taps.output_width, math.prod(taps.window.kernel))
    return Stencil.from_taps(pixels, weights[:, :, None], Layout(taps.height, taps.width), target)


@planned
def _stack_rows(taps: Taps) -> Stencil:
    pixels = taps.rows()[:, None] * taps.width + np.arange(taps.width, dtype=np.int32)[:, None]
    target = Layout(taps.output_height, taps.width, taps.window.rows.kernel)
    return Stencil.from_taps(pixels, 1, Layout(taps.height, taps.width), target)


@planned
def _to_products(taps: Taps) -> Stencil:
    source, pad = Layout(taps.height, taps.width), taps.window.rows.before
    pixels = np.pad(np.arange(source.rows).reshape(source[:2]), ((pad, pad), (0, 0)), constant_values=-1)
    return winograd.to_products(pixels[None], source, winograd.COLUMNS)


@planned
def _from_products(taps: Taps) -> Stencil:
    return winograd.from_products(*taps.columns(), taps.width, 1)
