"""The papers' layers as written there: slow, obvious, and what tests and benchmarks compare with."""

import torch
import torch.nn.functional as F
from torch import Tensor

from spherize._conv.window import Size, pair

__all__ = ["healpix_conv", "swhd_conv2d"]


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
    """SWHDC as N convolutions: row y is Σₙ max(0, 1 − |R − n|) Fₙ[y], with R = min(N, 1 / sin φ).

    Args:
        input: Equirect maps (B, C, H, W).
        weight: The kernels (C_out, C / groups, kH, kW), of odd width.
        bias: One number for each output channel.
        stride: The step between windows, in pixels.
        padding: As on the plane. Rows are padded, and columns wrap around.
        dilation: The step between a kernel's taps, which Fₙ multiplies by n along a row.
        groups: How many separate groups the channels form.
        max_dilation: N.

    Returns:
        Maps (B, C_out, H', W'), as `functional.swhd_conv2d` gives them.

    Examples:
        >>> swhd_conv2d(torch.ones(1, 3, 16, 32), torch.ones(8, 3, 3, 3), padding=1).shape
        torch.Size([1, 8, 16, 32])
    """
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

    Args:
        input: NESTED HEALPix maps (B, C, pixels).
        weight: The kernels (C_out, C, 3, 3).
        bias: One number for each output channel.
        neighbours: (pixels, 8), as `Healpix.neighbours` gives them. A missing one is −1, and reads zero.

    Returns:
        NESTED maps (B, C_out, pixels).

    Examples:
        >>> import spherize as sz
        >>> x, weight = torch.ones(1, 3, 48), torch.ones(8, 3, 3, 3)
        >>> healpix_conv(x, weight, None, sz.Healpix(1).neighbours()).shape
        torch.Size([1, 8, 48])
    """
    southwest, west, northwest, north, northeast, east, southeast, south = neighbours.T
    pixel = torch.arange(len(neighbours), device=neighbours.device)
    rows = ((west, northwest, north), (southwest, pixel, northeast), (south, southeast, east))
    grids = torch.stack([torch.stack(row, dim=1).flatten() for row in rows]) % (len(pixel) + 1)
    # Whole rows of channels are gathered, which is the fastest way to do it.
    gathered = F.pad(input.mT, (0, 0, 0, 1)).index_select(1, grids.flatten()).unflatten(1, grids.shape)
    return F.conv2d(gathered.permute(0, 3, 1, 2), weight, bias, stride=(1, 3)).squeeze(2)
