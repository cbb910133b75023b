"""The Spherical Transformer's classifiers (Du, Cao, Cai, Yan and Zhang), sections 3.3, 4.1 and 4.2."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from spherize._old_pickles import old_names
from spherize.grids import Grid, Healpix
from spherize.models.network import Network, cells_after, halve

# VGG-11's convolutions, stage by stage, in multiples of the first one's width.
_VGG_STAGES = ((1,), (2,), (4, 4), (8, 8), (8, 8))
_MNIST_GRID, _MODELNET_GRID = Healpix(4), Healpix(5)


class Mnist(Network):
    """Four blocks of convolution, pooling, batch norm and ReLU, then one linear layer."""

    def __init__(
        self,
        in_chans: int,
        num_classes: int,
        grid: Grid = _MNIST_GRID,
        widths: Sequence[int] = (12, 24, 36, 48),
    ) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs in pairwise((in_chans, *widths)):
            conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            self.features.extend(
                nn.Sequential(conv, halve(), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
            )
        self.pre_logits = nn.Flatten()
        self.head = nn.Linear(widths[-1] * cells_after(len(widths), grid), num_classes)


class Vgg11(Network):
    """VGG-11 with `hidden` units in its linear layers.

    `features` is numbered as in torchvision's and timm's `vgg11`, or `vgg11_bn` with `batch_norm`.
    """

    features: nn.Sequential
    branches = 1

    def __init__(
        self,
        in_chans: int,
        num_classes: int,
        grid: Grid = _MODELNET_GRID,
        width: int = 64,
        hidden: int = 1024,
        batch_norm: bool = False,
        drop_rate: float = 0.5,
    ) -> None:
        super().__init__()
        self.planar_name = "vgg11_bn" if batch_norm else "vgg11"
        self.features = nn.Sequential()
        for stage in _VGG_STAGES:
            for multiple in stage:
                self.features.extend(_activated_conv(in_chans, multiple * width, 3, batch_norm))
                in_chans = multiple * width
            self.features.append(halve())
        self.pre_logits = nn.Sequential(nn.Flatten())
        for inputs in (self.branches * in_chans * cells_after(len(_VGG_STAGES), grid), hidden):
            self.pre_logits.extend(
                nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Dropout(drop_rate))
            )
        self.head = nn.Linear(hidden, num_classes)


class AntiRotation(Vgg11):
    """VGG-11 beside a chain of 1×1 convolutions, which no rotation changes.

    Each 1×1 stage is added to the 3×3 stage before pooling, and the linear layers see both chains.
    """

    branches = 2

    def __init__(
        self,
        in_chans: int,
        num_classes: int,
        grid: Grid = _MODELNET_GRID,
        width: int = 64,
        batch_norm: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(in_chans, num_classes, grid, width, batch_norm=batch_norm, **options)
        widths = (in_chans, *(stage[-1] * width for stage in _VGG_STAGES))
        self.pointwise = nn.ModuleList(_activated_conv(*sizes, 1, batch_norm) for sizes in pairwise(widths))

    def forward_features(self, x: Tensor) -> Tensor:
        branch, stages = x, iter(self.pointwise)
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                branch = next(stages)(branch)
                x, branch = x + branch, layer(branch)
            x = layer(x)
        return torch.cat([x, branch], dim=1)


class LateFusion(nn.Module):
    """Joins the penultimate features of trained `parts` in one new linear layer.

    Each part reads its `channels` of the input. Parts are `frozen` unless the whole is being fine-tuned.
    """

    def __init__(
        self, parts: Sequence[Any], channels: Sequence[list[int]], num_classes: int, frozen: bool = True
    ) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts).requires_grad_(not frozen).train(not frozen)
        self.channels, self.frozen = list(channels), frozen
        widths = [
            [layer for layer in part.modules() if isinstance(layer, nn.Linear)][-1].in_features
            for part in parts
        ]
        self.head = nn.Linear(sum(widths), num_classes)

    def train(self, mode: bool = True) -> "LateFusion":
        super().train(mode)
        self.parts.train(mode and not self.frozen)  # or their batch norms would go on learning
        return self

    def forward_features(self, x: Tensor) -> Tensor:
        pairs: Any = zip(self.parts, (x[:, own] for own in self.channels), strict=True)
        return torch.cat(
            [part.forward_head(part.forward_features(own), pre_logits=True) for part, own in pairs], 1
        )

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        return x if pre_logits else self.head(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.forward_features(x))


def _activated_conv(inputs: int, outputs: int, kernel: int, batch_norm: bool) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.kaiming_normal_(conv.weight)  # PyTorch's default fades out over eight layers
    return nn.Sequential(conv, *[nn.BatchNorm2d(outputs)] * batch_norm, nn.ReLU(inplace=True))


__getattr__ = old_names(__name__)  # for pickles
