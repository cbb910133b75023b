"""The papers' layers as written there: slow, obvious, and what tests and benchmarks compare with."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._conv.window import Size, pair


def swhd_conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    max_dilation: int = 4,
) -> Tensor:
    """SWHDC as N convolutions, for a kernel of odd width."""
    (pad_y, pad_x), (dilation_y, dilation_x), step = pair(padding), pair(dilation), pair(stride)[1]
    width, half = input.shape[-1], weight.shape[-1] // 2 * dilation_x
    last_centre = max(width + 2 * (pad_x - half) - 1, width - 1) // step * step + half - pad_x

    total: Tensor | int = 0
    for n in range(1, max_dilation + 1):
        first, stop = half - pad_x - n * half, last_centre + n * half + 1
        turns = range(first // width, (stop - 1) // width + 1)
        wrapped = torch.cat([input[..., max(first - t * width, 0) : stop - t * width] for t in turns], -1)
        feature = F.conv2d(wrapped, weight, None, stride, (pad_y, 0), (dilation_y, n * dilation_x), groups)

        height = feature.shape[-2]
        phi = (torch.arange(height, dtype=torch.float64) + 0.5) * torch.pi / height
        ideal = (1 / phi.sin()).clamp(max=max_dilation)  # equation 3
        row_weights = (1 - (ideal - n).abs()).clamp(min=0)  # equation 4
        total = total + row_weights.to(feature)[:, None] * feature  # equation 5
    return torch.as_tensor(total if bias is None else total + bias[:, None, None])


def healpix_conv(input: Tensor, weight: Tensor, bias: Tensor | None, neighbours: Tensor) -> Tensor:
    """STM, section 3.2: gather each pixel's 3×3 grid, and convolve the row of grids with stride 3.

    `neighbours` (pixels, 8) is in healpy's order, with −1 for none, which reads the appended zero.
    """
    southwest, west, northwest, north, northeast, east, southeast, south = neighbours.T
    pixel = torch.arange(len(neighbours), device=neighbours.device)
    rows = ((west, northwest, north), (southwest, pixel, northeast), (south, southeast, east))
    grids = torch.stack([torch.stack(row, dim=1).flatten() for row in rows]) % (len(pixel) + 1)
    # Whole rows of channels are gathered, which is the fastest way to do it.
    gathered = F.pad(input.mT, (0, 0, 0, 1)).index_select(1, grids.flatten()).unflatten(1, grids.shape)
    return F.conv2d(gathered.permute(0, 3, 1, 2), weight, bias, stride=(1, 3)).squeeze(2)
