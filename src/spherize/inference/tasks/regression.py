"""Numbers for each input."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spherize.console import format_number
from spherize.data.batches import Batch
from spherize.grids.grid import Floats
from spherize.inference.model import Gallery, Summary, TrainedModel, moments
from spherize.io.maps.map import Map
from spherize.recipes.schema import Recipe

WORST_SHOWN = 8


class InUnits(TrainedModel):
    """The network works on standardised targets, and the model gives them in their own units."""

    score, output_name = "rmse", "values"
    baseline_name = "the mean"
    target_mean: Tensor
    target_std: Tensor

    def __init__(self, recipe: Recipe, classes: Sequence[str], network: nn.Module) -> None:
        super().__init__(recipe, classes, network)
        shape = (len(classes), *[1] * (len(self.grid.shape) * self.is_dense))
        # In float64, or a large mean would round small differences away.
        self.register_buffer("target_mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("target_std", torch.ones(shape, dtype=torch.float64))

    def adapt(self, training: Iterable[Batch]) -> None:
        mean, std = moments(targets for _, targets in training)
        self.target_mean.copy_(mean.view_as(self.target_mean))
        self.target_std.copy_(std.view_as(self.target_std))

    def forward(self, maps: Tensor, apart: bool = False) -> Tensor:
        values = super().forward(maps, apart) * self.target_std + self.target_mean
        return values.float() if self.is_dense else values

    def scores(self, count: int, squares: Floats, sizes: Floats) -> Summary:
        """From each target's mean squared and mean absolute error."""
        return {
            "count": count,
            "rmse": float(np.sqrt(squares.mean())),
            "mae": float(sizes.mean()),
            "loss": float(np.mean(squares / self.target_std.cpu().numpy().ravel() ** 2)),
            "targets": {
                name: {"rmse": float(np.sqrt(square)), "mae": float(size)}
                for name, square, size in zip(self.classes, squares, sizes, strict=True)
            },
        }


class Regressor(InUnits):
    def baseline(self, targets: Iterable[Any]) -> Tensor:
        return moments(targets)[0]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs - targets) / self.target_std).square().mean()

    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.cat([targets, outputs], dim=1).double()

    def summary(self, records: Floats) -> Summary:
        errors = np.subtract(*np.hsplit(records, 2))
        return self.scores(len(records), np.mean(errors**2, axis=0), np.abs(errors).mean(axis=0))

    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        return {"values": dict(zip(self.classes, output.tolist(), strict=True))}

    def charts(self, records: Floats) -> dict[str, Any]:
        targets, outputs = np.hsplit(records, 2)
        return {"scatters": list(zip(self.classes, targets.T, outputs.T, strict=True))}

    def galleries(self, records: Floats) -> list[Gallery]:
        targets, outputs = np.hsplit(records, 2)
        deviations = self.target_std.cpu().numpy()
        errors = np.abs(outputs - targets) / deviations
        worst = np.argsort(-errors.max(axis=1))[:WORST_SHOWN]
        captions = [
            f"{self.classes[column]}: "
            + " taken for ".join(
                format_number(side[row, column], deviations[column]) for side in (targets, outputs)
            )
            for row, column in zip(worst, errors[worst].argmax(axis=1), strict=True)
        ]
        return [Gallery("Worst predictions", "By the error over the target's deviation.", worst, captions)]
