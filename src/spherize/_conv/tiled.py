"""Convolution of a map that is cut into tiles, by the route that suits its shapes."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from spherize._conv import dense, winograd
from spherize._conv.im2col import convolve_patches, has_few_pixels, is_depthwise
from spherize._conv.plan import ConvPlan
from spherize._conv.tiles import Tiles
from spherize._conv.window import Window
from spherize._conv.winograd import PAIRS
from spherize.grids.grid import Integers
from spherize.stencil import Layout, Stencil, needs_plain_operators, planned

# A CPU convolution works along a row, and is up to 7 times slower on rows as short as this many pixels
# times the bytes of a value.
SHORT_ROW = 16


def convolve_tiles(tiles: Tiles, weight: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    x, window, cut = tiles
    options = window.stride, tiles.padding, window.dilation, groups
    if cut is None or window.kernel == (1, 1):
        return tiles.join(dense.conv2d(tiles.images, weight, bias, *options))
    height, width = (
        window.rows.planar_outputs(cut.target.height),
        window.columns.planar_outputs(cut.target.width),
    )
    if winograd.is_faster(x, weight, window, groups, height):
        stencils = _to_products(cut, window), _from_products(cut.target.tiles, height, width)
        return winograd.convolve(x, weight, bias, *stencils, PAIRS)
    is_short = (
        x.is_cpu and groups == 1 and width * x.element_size() <= SHORT_ROW and not needs_plain_operators()
    )
    if is_short or has_few_pixels(x, weight) or is_depthwise(x, weight, groups):
        return convolve_patches(x, weight, bias, groups, _patches(cut, window))
    return tiles.join(ConvPlan((cut,), None, *options)(x, weight, bias))


def _pixels(cut: Stencil, window: Window) -> Integers:
    """What the window reads of each tile, negative where that is zero: (tiles, rows, columns)."""
    picks, (height, width, _, tiles), pad = cut.arrays.picks, cut.target, window.rows.before
    assert picks is not None
    return np.pad(picks.reshape(tiles, height, width), ((0, 0), (pad, pad), (0, 0)), constant_values=-1)


@planned
def _patches(cut: Stencil, window: Window) -> Stencil:
    rows, columns, _ = window
    windows = sliding_window_view(_pixels(cut, window), (rows.span, columns.span), (1, 2))
    taps = windows[:, :: rows.stride, :: columns.stride, :: rows.dilation, :: columns.dilation]
    tiles, height, width = taps.shape[:3]
    return Stencil.from_taps(taps, 1, cut.source, Layout(tiles * height, width, math.prod(window.kernel)))


@planned
def _to_products(cut: Stencil, window: Window) -> Stencil:
    return winograd.to_products(_pixels(cut, window), cut.source, PAIRS)


@planned
def _from_products(tiles: int, height: int, width: int) -> Stencil:
    block, place = np.divmod(np.arange(width), len(PAIRS.output))
    columns = np.broadcast_to(block[:, None, None], (height, width, len(PAIRS.input), 1))
    return winograd.from_products(columns, PAIRS.output[None, place, :, None], PAIRS.blocks(width), tiles)
