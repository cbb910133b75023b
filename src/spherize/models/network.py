"""The contract that every classifier keeps. It is timm's, so its backbones keep it too."""

import math

from torch import Tensor, nn

from spherize.grids import Grid, Healpix
from spherize.grids.healpix import FACES


class Network(nn.Module):
    """A planar network, which `convert` puts on either grid."""

    features: nn.Module
    pre_logits: nn.Module
    head: nn.Linear

    def forward_features(self, x: Tensor) -> Tensor:
        return self.features(x)

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.pre_logits(x)
        return x if pre_logits else self.head(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


def cells_after(halvings: int, grid: Grid) -> int:
    """The pixels that pooling by 2 leaves of a map, for a network that flattens them."""
    if isinstance(grid, Healpix):
        return FACES * 4 ** max(grid.level - halvings, 0)
    return math.prod(-(-size // 2**halvings) for size in grid.shape)


def halve() -> nn.Module:
    return nn.MaxPool2d(2, ceil_mode=True)


def normalised_conv(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)]
