"""A small residual network, sized for accuracy per CPU minute on depth maps."""

import torch
from torch import Tensor, nn

from spherize._old_pickles import old_names
from spherize.models.network import Network, normalised_conv


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return (input + super().forward(input)).relu_()


class Ensemble(nn.ModuleList):
    def forward(self, input: Tensor) -> Tensor:
        return torch.cat([member(input) for member in self], dim=1) / len(self)


class Compact(Network):
    """A stem, then `stages` that each halve the map and double its `width` channels; any input size.

    The input is first averaged over blocks of side `pool`. Several `members` are an ensemble: each learns
    on its own, and the network gives their mean.
    """

    def __init__(
        self,
        in_chans: int,
        num_classes: int,
        width: int = 24,
        stages: int = 3,
        drop_rate: float = 0.2,
        pool: int = 1,
        members: int = 1,
    ) -> None:
        super().__init__()
        if min(width, pool, members) < 1:
            raise ValueError("width, pool and members are 1 or more")
        trunks = [_trunk(in_chans, width, stages, pool) for _ in range(members)]
        self.members = members
        self.features = Ensemble(trunks) if members > 1 else trunks[0]
        self.pre_logits = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(drop_rate))
        self.head = nn.Linear(members * width * 2**stages, num_classes)

    def apart(self, x: Tensor) -> Tensor:
        """Each member's outputs, one batch after another: (members · B, outputs)."""
        features = self.forward_head(self.forward_features(x), pre_logits=True) * self.members
        own, weights = (part.unflatten(1, (self.members, -1)) for part in (features, self.head.weight))
        return torch.einsum("bmf,omf->mbo", own, weights).flatten(0, 1) + self.head.bias


def _trunk(in_chans: int, width: int, stages: int, pool: int) -> nn.Sequential:
    layers: list[nn.Module] = [nn.AvgPool2d(pool, ceil_mode=True)] if pool > 1 else []
    layers += [*normalised_conv(in_chans, width, stride=2), nn.ReLU(inplace=True)]
    for _ in range(stages):
        layers += [*normalised_conv(width, 2 * width, stride=2), nn.ReLU(inplace=True)]
        width *= 2
        layers.append(Residual(*normalised_conv(width, width)))
    return nn.Sequential(*layers)


__getattr__ = old_names(__name__)  # for pickles
