"""A network for numbers that follow from a field's statistics, such as its spectrum's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spherize.models.network import Network

FLOOR = 1e-6  # of a power, in the variance of a standardised input


class Statistics(Network):
    """At each of `stages` scales, filters whose mean and whose power over the sphere go to a small MLP.

    Nothing is normalised by the batch, whose chance would swamp a precise estimate. Each scale sees the
    field itself beside the features of the one before, so its filters can be linear in the field.
    """

    def __init__(
        self, in_chans: int, num_classes: int, width: int = 8, stages: int = 5, hidden: int = 128
    ) -> None:
        super().__init__()
        widths = [width * min(2**stage, 4) for stage in range(stages)]
        self.filters = nn.ModuleList(
            nn.Conv2d(in_chans + before, own, 3, padding=1)
            for before, own in zip([0, *widths], widths, strict=False)
        )
        self.pre_logits = nn.Sequential(
            nn.Linear(2 * sum(widths), hidden), nn.GELU(), nn.Linear(hidden, hidden), nn.GELU()
        )
        self.head = nn.Linear(hidden, num_classes)

    def forward_features(self, x: Tensor) -> Tensor:
        field, statistics = x, []
        for conv in self.filters:
            y = conv(x)
            field, active = (F.avg_pool2d(z, 2, ceil_mode=True) for z in (field, y.relu()))
            statistics += [active.mean((2, 3)), 1 + ((y * y).mean((2, 3)) + FLOOR).log() / 2]
            x = torch.cat([field, active], dim=1)
        return torch.cat(statistics, dim=1)
