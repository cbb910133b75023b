"""The Spherical Transformer's segmentation network, section 4.3."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from spherize.models.network import halve, normalised_conv


class UNet(nn.Module):
    """U-Net whose encoder ends at 8 × `width` channels, not 16 ×. It gives logits at every pixel."""

    def __init__(self, in_chans: int, num_classes: int, width: int = 64) -> None:
        super().__init__()
        widths = [multiple * width for multiple in (1, 2, 4, 8, 8)]
        self.pool = halve()
        self.encoder = nn.ModuleList(_double_conv(*sizes) for sizes in pairwise((in_chans, *widths)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(*sizes, 2, 2) for sizes in pairwise(widths[::-1]))
        self.decoder = nn.ModuleList(_double_conv(2 * size, size) for size in widths[-2::-1])
        self.head = nn.Conv2d(width, num_classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.encoder[0](x)]
        for block in list(self.encoder)[1:]:
            skips.append(block(self.pool(skips[-1])))
        x = skips.pop()
        for up, block in zip(self.up, self.decoder, strict=True):
            x, skip = up(x), skips.pop()
            if x.shape[2:] != skip.shape[2:]:  # an odd size, or a HEALPix map that had stopped at level 0
                x = nn.functional.adaptive_avg_pool2d(x, (skip.shape[2], skip.shape[3]))
            x = block(torch.cat([skip, x], dim=1))
        return self.head(x)


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    first, second = normalised_conv(inputs, outputs), normalised_conv(outputs, outputs)
    return nn.Sequential(*first, nn.ReLU(inplace=True), *second, nn.ReLU(inplace=True))
