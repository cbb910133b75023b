"""Convolution of a map that is cut into tiles, each with a halo."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from spherize._conv import dense, winograd
from spherize._conv.plan import ConvPlan
from spherize._conv.tiles import Tiles
from spherize._conv.window import Window
from spherize._conv.winograd import PAIRS
from spherize.grids.grid import Integers
from spherize.stencil import Layout, Stencil, planned


def planar(tiles: Tiles, weight: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    options = tiles.window.stride, tiles.padding, tiles.window.dilation, groups
    return tiles.join(dense.conv2d(tiles.images, weight, bias, *options))


def with_halo(tiles: Tiles, weight: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    plan = ConvPlan((tiles.halo,), None, tiles.window.stride, tiles.padding, tiles.window.dilation, groups)
    return tiles.join(plan(tiles.maps, weight, bias))


def by_winograd(tiles: Tiles, weight: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    before = _to_products(tiles.halo, tiles.window)
    after = _from_products(tiles.halo.target.tiles, tiles.output_height, tiles.output_width)
    return winograd.convolve(tiles.maps, weight, bias, before, after, PAIRS)


def patches(tiles: Tiles) -> Stencil:
    return _patches(tiles.halo, tiles.window)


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
