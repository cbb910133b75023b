"""A light U-Net on any encoder that gives a pyramid of features."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from spherize.models.network import normalised_conv


class EncoderUNet(nn.Module):
    """It decodes to the encoder's finest map, and gives outputs at every pixel of the input.

    `channels` are those of the encoder's maps, finest first. The decoder is `width` wide there, and widens
    by half at each step down.
    """

    def __init__(
        self, encoder: nn.Module, channels: Sequence[int], in_chans: int, num_classes: int, width: int = 24
    ) -> None:
        super().__init__()
        widths = [8 * round(width * 1.5**level / 8) or 8 for level in range(len(channels))]
        self.encoder = encoder
        self.skips = nn.ModuleList(
            nn.Conv2d(old, new, 1) for old, new in zip(channels, widths, strict=True)
        )
        self.inputs = nn.ModuleList(nn.Conv2d(in_chans, new, 1) for new in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(old, new, 1) for new, old in pairwise(widths))
        self.decoder = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(size),
                nn.ReLU(inplace=True),
                *normalised_conv(size, size),
                nn.ReLU(inplace=True),
            )
            for size in widths
        )
        self.head = nn.Conv2d(widths[0], num_classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        features, y = self.encoder(x), None
        for level in reversed(range(len(features))):
            size = features[level].shape[2:]
            joined = self.skips[level](features[level]) + self.inputs[level](
                F.interpolate(x, size, mode="nearest-exact")
            )
            if y is not None:
                joined = joined + F.interpolate(self.narrow[level](y), size, mode="bilinear")
            y = self.decoder[level](joined)
        return F.interpolate(self.head(y), x.shape[2:], mode="bilinear")
