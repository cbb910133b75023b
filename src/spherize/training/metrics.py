"""How well a model does on a split."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from spherize.console import progress_bar
from spherize.data.batches import FixedBatches
from spherize.data.dataset import open_dataset
from spherize.data.samples import Samples
from spherize.grids.grid import Floats, Integers
from spherize.training.classifier import Classifier


@dataclass(frozen=True)
class Scores:
    labels: Integers
    log_probabilities: Floats  # (samples, classes)
    smoothing: float

    @classmethod
    def of(cls, logits: list[torch.Tensor], labels: Integers, smoothing: float) -> "Scores":
        return cls(labels, torch.cat(logits).cpu().double().log_softmax(1).numpy(), smoothing)

    @cached_property
    def predicted(self) -> Integers:
        return self.log_probabilities.argmax(axis=1)

    @cached_property
    def losses(self) -> Floats:
        return -self.log_probabilities[np.arange(len(self.labels)), self.labels]

    @cached_property
    def confusion(self) -> Integers:
        """Counts, with a row for each true class and a column for each predicted one."""
        classes = self.log_probabilities.shape[1]
        return np.bincount(self.labels * classes + self.predicted, minlength=classes**2).reshape(
            classes, -1
        )

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.labels))

    @property
    def loss(self) -> float:
        """What training lowers. Without the smoothing, an early and overconfident epoch would look best."""
        return float(
            (1 - self.smoothing) * self.losses.mean() - self.smoothing * self.log_probabilities.mean()
        )

    def summary(self, classes: list[str]) -> dict[str, Any]:
        """As `metrics.json` holds it. A class with no samples here counts in no mean."""
        counts, right = self.confusion.sum(axis=1), self.confusion.diagonal()
        by_class = {name: float(right[i] / counts[i]) for i, name in enumerate(classes) if counts[i]}
        return {
            "count": len(self.labels),
            "accuracy": self.accuracy,
            "mean_class_accuracy": float(np.mean(list(by_class.values()))),
            "loss": self.loss,
            "class_accuracy": by_class,
        }


def held_out_batches(model: Classifier, samples: Samples) -> FixedBatches:
    recipe = model.recipe
    return FixedBatches(samples, recipe.batch_size, recipe.test_rotations, recipe.seed)


def score(model: Classifier, samples: Samples) -> Scores:
    """In float32, whatever the model was trained in, so that the scores are those that `predict` earns."""
    with progress_bar() as bar:
        batches = bar.track(held_out_batches(model, samples), description="Scoring")
        return Scores.of(
            [model.infer(model, maps) for maps, _ in batches], samples.labels, model.recipe.label_smoothing
        )


def evaluate(model: Classifier, data: Path) -> dict[str, Any]:
    """Score `data`'s test split; without one, its validation split; without that, all of it."""
    dataset, recipe = open_dataset(data), model.recipe
    split = next(split for split in ("test", "val", "train") if split in dataset.labels)
    samples = dataset.samples([split], model.classes, model.grid, recipe.channels, recipe.up)[split]
    return {"split": "all" if split == "train" else split} | score(model, samples).summary(model.classes)
