"""Numbers for each input."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spherize.data.batches import Batch
from spherize.grids.grid import Floats
from spherize.inference.tasks.base import Summary, Task, moments
from spherize.io.maps.map import Map


class InUnits(Task):
    """The network works on standardised targets, and the model gives them in their own units."""

    score, output_name = "rmse", "values"
    baseline_name = "the mean"

    @property
    def target_mean(self) -> Tensor:
        return self.buffers["target_mean"]

    @property
    def target_std(self) -> Tensor:
        return self.buffers["target_std"]

    def initial_buffers(self) -> dict[str, Tensor]:
        shape = (len(self.classes), *[1] * (len(self.grid.shape) * self.is_dense))
        # In float64, or a large mean would round small differences away.
        zeros = torch.zeros(shape, dtype=torch.float64)
        return {"target_mean": zeros, "target_std": zeros + 1}

    def adapt(self, training: Iterable[Batch]) -> None:
        mean, std = moments(targets for _, targets in training)
        self.target_mean.copy_(mean.view_as(self.target_mean))
        self.target_std.copy_(std.view_as(self.target_std))

    def outputs(self, raw: Tensor) -> Tensor:
        values = raw * self.target_std + self.target_mean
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


class Regression(InUnits):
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
