"""SWHDC for exported graphs, where no stencil is cheap beside a depthwise or a thin convolution.

Each dilation is the planar convolution of only the rows that weigh it: about twice the planar work.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spherize._conv import dense
from spherize._conv.swhdc_taps import Taps, dilation_weights
from spherize.grids.grid import Integers
from spherize.stencil import Layout, Stencil


def in_bands(x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, taps: Taps) -> Tensor:
    rows, columns, _ = taps.window
    dilations, weights = dilation_weights(taps.output_height, taps.max_dilation)
    dilations = np.where(weights > 0, dilations, 0)
    # The features of every dilation lie end to end, and each output pixel blends two of them.
    features: list[Tensor] = []
    sources = np.full((taps.output_height, taps.output_width, 2), -1)
    length = 0
    for wide in range(2, dilations.max() + 2, 2):  # two dilations share a band
        pair = [n for n in (wide - 1, wide) if n in dilations]
        if not pair:
            continue
        cut, new_rows = _band(taps, np.isin(dilations, pair).sum(1) > 0, wide)
        band = dense.fusable(cut(x))
        for n in pair:
            spare = (wide - n) * (columns.span // 2)
            padding, dilation = (
                (rows.before, -spare % columns.stride),
                (rows.dilation, n * columns.dilation),
            )
            y = dense.conv2d(band, weight, bias, taps.window.stride, padding, dilation, groups)
            row, slot = np.nonzero(dilations == n)
            firsts = length + new_rows[row] * y.shape[3] + (spare + padding[1]) // columns.stride
            sources[row, :, slot] = firsts[:, None] + np.arange(taps.output_width)
            features.append(y.permute(0, 2, 3, 1).flatten(1, 2))
            length += y.shape[2] * y.shape[3]
    blend = Stencil.from_taps(sources, weights[:, None], Layout(1, length), Layout(*sources.shape[:2]))
    return blend(torch.cat(features, 1)[:, None].permute(0, 3, 1, 2))


def _band(taps: Taps, wanted: NDArray[np.bool_], dilation: int) -> tuple[Stencil, Integers]:
    """The input that the `wanted` output rows read, wrapped for `dilation`; and where each row comes out.

    Rows are left out a stride at a time, so that the planar padding and stride still fit the rest.
    """
    (rows, columns, _), last = taps.window, taps.height - 1
    starts = np.arange(taps.output_height) * rows.stride
    read = starts[wanted, None] + np.append(np.arange(rows.span) - rows.before, 0)
    kept = np.isin(np.arange(taps.height) // rows.stride, read.clip(0, last) // rows.stride)
    new_rows = (starts - np.cumsum(~kept)[starts.clip(0, last)]) // rows.stride

    reach = dilation * (columns.span // 2)
    first, final = columns.centres(taps.output_width)[[0, -1]]
    pixels = (
        np.flatnonzero(kept)[:, None] * taps.width
        + np.arange(first - reach, final + reach + 1) % taps.width
    )
    return Stencil.from_taps(pixels, 1, Layout(taps.height, taps.width), Layout(*pixels.shape)), new_rows
