"""A stencil on a GPU, as one Triton kernel: a blend, a halo, and each one's gradient by the transpose.

Unlike `embedding_bag`, it needs no copy of the table for each image. No GPU has yet shown it right and
faster, so only the tests and the GPU benchmark call it.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from spherize.stencil.products import Matrix, tables_on

VALUES_PER_PROGRAM = 2048


@triton.jit
def blend_rows(
    offsets: tl.tensor,
    indices: tl.tensor,
    weights: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    source_rows: tl.tensor,
    target_rows: tl.tensor,
    channels: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """A program sums a block of rows and channels of one image, a tap of every row at a time."""
    blocks = tl.cdiv(target_rows, ROWS)
    image = (tl.program_id(0) // blocks).to(tl.int64)
    row = tl.program_id(0) % blocks * ROWS + tl.arange(0, ROWS)
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    is_row, is_channel = row < target_rows, channel < channels
    entry = tl.load(offsets + row, is_row, other=0)
    end = tl.load(offsets + row + 1, is_row, other=0)
    total = tl.zeros((ROWS, CHANNELS), tl.float32)
    while tl.max(end - entry) > 0:
        has_tap = entry < end
        first = (image * source_rows + tl.load(indices + entry, has_tap, other=0)) * channels
        values = tl.load(source + first[:, None] + channel, has_tap[:, None] & is_channel, other=0)
        total += tl.load(weights + entry, has_tap, other=0)[:, None] * values.to(tl.float32)
        entry += 1
    first = (image * target_rows + row) * channels
    tl.store(target + first[:, None] + channel, total, is_row[:, None] & is_channel)


def by_triton(matrix: Matrix, rows: Tensor) -> Tensor:
    images, count, channels = rows.shape
    indices, offsets, weights = tables_on(rows.device, matrix, 1, torch.float32)
    sums = rows.new_empty(images, matrix.csr.shape[0], channels)
    wide = min(triton.next_power_of_2(channels), 128)
    tall = VALUES_PER_PROGRAM // wide
    grid = images * triton.cdiv(sums.shape[1], tall), triton.cdiv(channels, wide)
    blend_rows[grid](offsets, indices, weights, rows, sums, count, sums.shape[1], channels, tall, wide)
    return sums
