"""A class for each pixel."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.data.batches import Batch
from spherize.grids import Equirect, Grid
from spherize.grids.grid import Floats
from spherize.inference.tasks.base import Summary, Task
from spherize.inference.tasks.dense import like_source
from spherize.io.maps.map import IGNORED, Map
from spherize.metrics.functional import class_accuracy, class_iou, class_sums
from spherize.nn.losses import cross_entropy_sums, weighted_mean

# Logits are interpolated up to this many times finer than the grid. Past that, labels are repeated.
FINEST = 8


class Segmentation(Task):
    """The model gives logits over `classes` at every pixel."""

    score, output_name = "miou", "logits"
    baseline_name = "each row's commonest label"
    is_dense = True

    def initial_buffers(self) -> dict[str, Tensor]:
        return {"class_weights": torch.ones(len(self.classes))}

    def adapt(self, training: Iterable[Batch]) -> None:
        if self.recipe.class_weights == "log":
            counts = np.sum([np.bincount(masks.ravel(), minlength=256) for _, masks in training], axis=0)
            shares = counts[: len(self.classes)] / max(counts[:IGNORED].sum(), 1)
            self.buffers["class_weights"].copy_(torch.from_numpy(1 / np.log(1.02 + shares)))

    def baseline(self, targets: Iterable[Any]) -> Tensor:
        """A row that has no label in training gets the commonest of all."""
        rows, size = self.grid.from_rings(self.grid.ring_places()[0]), 256 * len(self.grid.rings().counts)
        tallies = (np.bincount((256 * rows + masks).ravel(), minlength=size) for masks in targets)
        counts = sum(tallies, np.zeros(size)).reshape(-1, 256)[:, : len(self.classes)]
        labels = np.where(counts.any(axis=1), counts.argmax(axis=1), counts.sum(axis=0).argmax())
        return F.one_hot(torch.from_numpy(labels[rows]), len(self.classes)).movedim(-1, 0).float()

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        losses, weights = self._losses(outputs, targets)
        return weighted_mean(losses.sum(), weights.sum())

    def _losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel counts once, whatever its area, as it does in the mIoU that chooses the epoch."""
        weights, smoothing = self.buffers["class_weights"], self.recipe.label_smoothing
        return cross_entropy_sums(outputs, targets[:, 0].long(), None, weights, IGNORED, smoothing)

    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss, its weight, and each class's right, true and predicted pixels, by count and area."""
        areas = self.buffers["areas"]
        weightings = torch.stack([torch.ones_like(areas), areas])
        sums = class_sums(outputs.max(1).indices, targets, weightings, len(self.classes), IGNORED)
        return torch.cat([torch.stack(self._losses(outputs, targets), dim=1), sums.flatten(1)], dim=1)

    def summary(self, records: Floats) -> Summary:
        """IoU is accumulated over the split. A class that is neither there nor predicted has none."""
        totals = records.sum(axis=0)
        by_count, by_area = map(self._scores, totals[2:].reshape(2, 3, -1))
        weighted = {"area_weighted": by_area} if isinstance(self.grid, Equirect) else {}
        return (
            {"count": len(records), "loss": float(totals[0] / max(totals[1], 1e-6))} | by_count | weighted
        )

    def _scores(self, sums: Floats) -> Summary:
        right, true, _ = sums
        accuracy, iou = (
            {name: x for name, x in zip(self.classes, shares.tolist(), strict=True) if not math.isnan(x)}
            for shares in (class_accuracy(torch.from_numpy(sums)), class_iou(torch.from_numpy(sums)))
        )
        return {
            "miou": sum(iou.values()) / max(len(iou), 1),
            "accuracy": float(right.sum() / max(true.sum(), 1e-6)),
            "mean_class_accuracy": sum(accuracy.values()) / max(len(accuracy), 1),
            "class_iou": iou,
            "class_accuracy": accuracy,
        }

    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        assert source is not None
        grid: Grid = source.coverage.canvas(*source.image_size)[0] if source.image_size else source.grid
        if grid.size > FINEST**2 * self.grid.size:
            grid = Equirect(round(FINEST * (self.grid.size / 2) ** 0.5))
        logits = Map(output.numpy(), self.grid).on(grid).values
        labels = torch.from_numpy(logits).max(0, keepdim=True).indices.numpy().astype(np.uint8)
        mask = like_source(Map(labels, grid, "labels", "uint8"), source)
        return {"mask": mask.values[0], "map": mask, "source": source}
