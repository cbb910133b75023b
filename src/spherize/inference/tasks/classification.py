"""One class for each input."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from spherize.grids.grid import Floats, Integers
from spherize.inference.tasks.base import Summary, Task
from spherize.io.maps.map import Map


class Classification(Task):
    """The model gives logits over `classes`."""

    score, output_name = "accuracy", "logits"
    baseline_name = "the commonest class"

    def baseline(self, targets: Iterable[Any]) -> Tensor:
        commonest = np.bincount(np.concatenate(list(targets))).argmax()
        return F.one_hot(torch.tensor(commonest), len(self.classes)).float()

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs, targets, label_smoothing=self.recipe.label_smoothing)

    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The true class, the likeliest, the logarithms of their probabilities, and the mean logarithm."""
        logarithms = outputs.double().log_softmax(1)
        pair = torch.stack(
            [targets.argmax(1) if targets.dim() == 2 else targets, logarithms.argmax(1)], dim=1
        )
        return torch.cat([pair, logarithms.gather(1, pair), logarithms.mean(1, keepdim=True)], dim=1)

    def summary(self, records: Floats) -> Summary:
        """A class with no samples here counts in no mean."""
        confusion, smoothing = self.confusion(records), self.recipe.label_smoothing
        counts, right = confusion.sum(axis=1), confusion.diagonal()
        by_class = {name: float(right[i] / counts[i]) for i, name in enumerate(self.classes) if counts[i]}
        return {
            "count": len(records),
            "accuracy": float(right.sum() / len(records)),
            "mean_class_accuracy": float(np.mean(list(by_class.values()))),
            # Without the smoothing, an early and overconfident epoch would look best.
            "loss": -float((1 - smoothing) * records[:, 2].mean() + smoothing * records[:, 4].mean()),
            "class_accuracy": by_class,
        }

    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        return {"label": self.classes[int(output.argmax())], "probability": float(output.softmax(0).max())}

    def confusion(self, records: Floats) -> Integers:
        """Counts, with a row for each true class and a column for each predicted one."""
        count, (truth, guess) = len(self.classes), records[:, :2].astype(np.int64).T
        return np.bincount(truth * count + guess, minlength=count**2).reshape(count, count)
