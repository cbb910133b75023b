"""A class for each pixel."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spherize.data.batches import Batch
from spherize.grids import Equirect, Grid
from spherize.grids.grid import Floats
from spherize.inference.model import Gallery, Summary
from spherize.inference.tasks.dense import DenseModel, best_and_worst, like_source
from spherize.io.maps.map import IGNORED, Map
from spherize.recipes.schema import Recipe

# Logits are interpolated up to this many times finer than the grid. Past that, labels are repeated.
FINEST = 8


class Segmenter(DenseModel):
    """It gives logits over `classes` at every pixel."""

    score, output_name = "miou", "logits"
    baseline_name = "each row's commonest label"
    class_weights: Tensor

    def __init__(self, recipe: Recipe, classes: Sequence[str], network: nn.Module) -> None:
        super().__init__(recipe, classes, network)
        self.register_buffer("class_weights", torch.ones(len(classes)))

    def adapt(self, training: Iterable[Batch]) -> None:
        if self.recipe.class_weights == "log":
            counts = np.sum([np.bincount(masks.ravel(), minlength=256) for _, masks in training], axis=0)
            shares = counts[: len(self.classes)] / max(counts[:IGNORED].sum(), 1)
            self.class_weights.copy_(torch.from_numpy(1 / np.log(1.02 + shares)))

    def baseline(self, targets: Iterable[Any]) -> Tensor:
        """A row that has no label in training gets the commonest of all."""
        rows, size = self.grid.from_rings(self.grid.ring_places()[0]), 256 * len(self.grid.rings().counts)
        tallies = (np.bincount((256 * rows + masks).ravel(), minlength=size) for masks in targets)
        counts = sum(tallies, np.zeros(size)).reshape(-1, 256)[:, : len(self.classes)]
        labels = np.where(counts.any(axis=1), counts.argmax(axis=1), counts.sum(axis=0).argmax())
        return F.one_hot(torch.from_numpy(labels[rows]), len(self.classes)).movedim(-1, 0).float()

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        losses, weights = self._losses(outputs, targets)
        return losses.sum() / weights.sum().clamp(min=1e-6)

    def _losses(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        labels, weights = targets[:, 0].long(), self.class_weights.to(outputs.device)
        losses = F.cross_entropy(
            outputs.float(),
            labels,
            weights,
            ignore_index=IGNORED,
            reduction="none",
            label_smoothing=self.recipe.label_smoothing,
        )
        return losses.flatten(1).sum(1), F.pad(weights, (0, 256 - len(weights)))[labels].flatten(1).sum(1)

    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss and its weight; then each class's right, true and guessed pixels, by count and area."""
        truth, guess, count = (
            targets.flatten(1).long(),
            outputs.max(1).indices.flatten(1),
            len(self.classes),
        )
        guess = guess.masked_fill(truth == IGNORED, IGNORED)
        sides = torch.stack([truth.masked_fill(truth != guess, IGNORED), truth, guess], dim=1)
        areas = self.areas.to(sides.device, torch.float64)
        tallies = [
            areas.new_zeros(len(sides), 3, 256).scatter_add_(2, sides, weights.expand(sides.shape))[
                ..., :count
            ]
            for weights in (torch.ones_like(areas), areas)
        ]
        return torch.cat(
            [torch.stack(self._losses(outputs, targets), dim=1), *(t.flatten(1) for t in tallies)], dim=1
        )

    def summary(self, records: Floats) -> Summary:
        """IoU is accumulated over the split. A class that is neither there nor predicted has none."""
        totals = records.sum(axis=0)
        by_count, by_area = map(self._scores, totals[2:].reshape(2, 3, -1))
        weighted = {"area_weighted": by_area} if isinstance(self.grid, Equirect) else {}
        return (
            {"count": len(records), "loss": float(totals[0] / max(totals[1], 1e-6))} | by_count | weighted
        )

    def _scores(self, tally: Floats) -> Summary:
        right, true, predicted = tally
        union = true + predicted - right
        accuracy, iou = (
            {name: float(right[i] / whole[i]) for i, name in enumerate(self.classes) if whole[i] > 0}
            for whole in (true, union)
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

    def charts(self, records: Floats) -> dict[str, Any]:
        return {"bars": ("IoU by class", self.summary(records)["class_iou"])}

    def galleries(self, records: Floats) -> list[Gallery]:
        right, true = records[:, 2:].reshape(len(records), 6, -1)[:, :2].sum(axis=2).T
        accuracies = right / np.where(true > 0, true, np.nan)
        return best_and_worst(-accuracies, [f"{share:.1%} of pixels right" for share in accuracies])

    def as_maps(self, output: Tensor, truth: Any) -> list[Map]:
        return [
            Map(labels, self.grid, "labels") for labels in (truth, output.argmax(0, keepdim=True).numpy())
        ]
