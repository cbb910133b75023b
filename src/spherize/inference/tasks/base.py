"""What every task offers: a loss, scores, a baseline, and the form of a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from spherize.data.batches import Batch
from spherize.grids import RingGrid
from spherize.grids.grid import Floats
from spherize.io.maps.map import Map
from spherize.recipes.schema import Recipe

Summary = dict[str, Any]


@dataclass(frozen=True)
class Task(ABC):
    """It has no state of its own. `buffers` are the model's, so they are saved and moved with it."""

    recipe: Recipe
    classes: list[str]
    grid: RingGrid
    buffers: Mapping[str, Tensor]

    is_dense: ClassVar[bool] = False  # whether it gives a map
    score: ClassVar[str]  # the one that is shown at each epoch
    output_name: ClassVar[str]
    baseline_name: ClassVar[str]

    def initial_buffers(self) -> dict[str, Tensor]:
        """What `adapt` fills in, which is saved with the weights."""
        return {}

    def adapt(self, training: Iterable[Batch]) -> None:  # noqa: B027 (most tasks need nothing)
        """Take what the task needs to know of the training targets."""

    def outputs(self, raw: Tensor) -> Tensor:
        """The model's outputs, from the network's."""
        return raw

    @abstractmethod
    def baseline(self, targets: Iterable[Any]) -> Tensor:
        """From batches of training targets, the one output that a model which sees no input would give."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean loss of a batch."""

    @abstractmethod
    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """All that scoring needs of each sample, in float64: (B, n)."""

    @abstractmethod
    def summary(self, records: Floats) -> Summary:
        """A split's scores, as `metrics.json` holds them."""

    @abstractmethod
    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        """What `predict` says of one input. `source` is its map as read, if it was one."""


def moments(batches: Iterable[Any]) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation over batches (B, C, ...), without NaN; 1 for a constant."""
    totals, origin = torch.zeros(()), None
    for batch in batches:
        values = torch.from_numpy(batch).double().transpose(0, 1).flatten(1)
        origin = (
            values.nanmean(1).nan_to_num() if origin is None else origin
        )  # a large mean would hide the rest
        values = values - origin[:, None]
        totals = totals + torch.stack(
            [(~values.isnan()).sum(1), values.nansum(1), values.square().nansum(1)]
        )
    assert origin is not None
    mean, square = totals[1:] / totals[0].clamp(min=1)
    std = (square - mean.square()).clamp(min=0).sqrt()
    rounding = float(np.finfo(np.result_type(batch, np.float32)).eps) * (origin + mean).abs()
    return origin + mean, torch.where(std > rounding, std, 1)
