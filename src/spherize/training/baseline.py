"""What can be scored without looking at the input. A model that does no better has learned nothing."""

from typing import Any

import numpy as np
import torch

from spherize.data.samples import Samples
from spherize.inference.model import TrainedModel
from spherize.inference.scoring import held_out_batches
from spherize.inference.tasks.base import Summary


def baseline_of(
    model: TrainedModel, splits: dict[str, Samples], scores: dict[str, Summary]
) -> dict[str, Any]:
    """Fit the baseline on the training split, and score it on each split of the model's `scores`."""
    output = model.task.baseline(held_out_batches(model, splits["train"]).targets())
    results: dict[str, Any] = {"name": model.task.baseline_name}
    for split, own in scores.items():
        records = [
            model.task.records(
                output.expand(len(targets), *output.shape), torch.from_numpy(targets)
            ).numpy()
            for targets in held_out_batches(model, splits[split]).targets()
        ]
        trivial = model.task.summary(np.concatenate(records))
        del trivial["loss"]  # it gives no probabilities
        results[split] = trivial | _verdict(own, trivial, model.task.score)
    return results


def _verdict(own: Summary, trivial: Summary, score: str) -> Summary:
    if score != "rmse":
        return {"beaten": own[score] > trivial[score]}
    # One at a time, since the target with the largest unit would hide the others.
    unbeaten = [
        name for name, errors in trivial["targets"].items() if own["targets"][name][score] >= errors[score]
    ]
    return {"beaten": not unbeaten, "unbeaten_targets": unbeaten}
