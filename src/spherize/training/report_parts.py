"""What a report shows of each task: its charts, and its galleries of samples."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from spherize.console import format_number
from spherize.grids.grid import Floats, Integers
from spherize.inference.tasks.base import Task
from spherize.inference.tasks.classification import Classification
from spherize.inference.tasks.map_regression import MapRegression
from spherize.inference.tasks.regression import Regression
from spherize.inference.tasks.segmentation import Segmentation
from spherize.io.maps.map import Map

MISTAKES_SHOWN, NUMBERS_SHOWN, MAPS_SHOWN = 12, 8, 4
# Past this many classes a matrix cannot be read, so it keeps those with the most mistakes.
CLASSES_IN_MATRIX = 50


class Gallery(NamedTuple):
    """Samples that a report shows."""

    title: str
    text: str
    indices: Integers
    captions: list[str]


def charts_of(task: Task, records: Floats) -> dict[str, Any]:
    """The values that the page draws beside the curves."""
    match task:
        case Classification():
            confusion = task.confusion(records)
            errors = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
            kept = np.sort(np.argsort(-errors, kind="stable")[:CLASSES_IN_MATRIX])
            return {
                "bars": ("Accuracy by class", task.summary(records)["class_accuracy"]),
                "counts": dict(zip(task.classes, confusion.sum(axis=1).tolist(), strict=True)),
                "matrix_classes": [task.classes[index] for index in kept],
                "matrix": confusion[np.ix_(kept, kept)].tolist(),
            }
        case Segmentation():
            return {"bars": ("IoU by class", task.summary(records)["class_iou"])}
        case Regression():
            targets, outputs = np.hsplit(records, 2)
            return {"scatters": list(zip(task.classes, targets.T, outputs.T, strict=True))}
    return {}


def galleries_of(task: Task, records: Floats) -> list[Gallery]:
    """The samples that are worth a look."""
    match task:
        case Classification():
            return [_worst_mistakes(task, records)]
        case Regression():
            return [_worst_numbers(task, records)]
        case Segmentation():
            right, true = records[:, 2:].reshape(len(records), 6, -1)[:, :2].sum(axis=2).T
            accuracies = right / np.where(true > 0, true, np.nan)
            return _best_and_worst(-accuracies, [f"{share:.1%} of pixels right" for share in accuracies])
        case MapRegression():
            areas, squares, _ = (part.sum(axis=1) for part in np.hsplit(records, 3))
            errors = np.sqrt(squares / np.where(areas > 0, areas, np.nan))
            return _best_and_worst(errors, [f"RMSE {error:.4g}" for error in errors])
    return []


def as_maps(task: Task, output: Tensor, target: Any) -> list[Map]:
    """A sample's target and prediction, if they can be drawn."""
    if isinstance(task, Segmentation):
        return [Map(x, task.grid, "labels") for x in (target, output.argmax(0, keepdim=True).numpy())]
    return [Map(values, task.grid) for values in (target, output.numpy())] if task.is_dense else []


def _worst_mistakes(task: Classification, records: Floats) -> Gallery:
    wrong = np.flatnonzero(records[:, 0] != records[:, 1])
    worst = wrong[np.argsort(records[wrong, 2])[:MISTAKES_SHOWN]]
    captions = [
        f"{task.classes[int(target)]} taken for {task.classes[int(predicted)]}, {np.exp(logarithm):.1%}"
        for target, predicted, _, logarithm, _ in records[worst]
    ]
    text = f"{len(worst)} of the {len(wrong)}: those that gave the true class the least probability."
    return Gallery("Worst mistakes", text if len(wrong) else "There are none.", worst, captions)


def _worst_numbers(task: Regression, records: Floats) -> Gallery:
    targets, outputs = np.hsplit(records, 2)
    deviations = task.target_std.cpu().numpy()
    errors = np.abs(outputs - targets) / deviations
    worst = np.argsort(-errors.max(axis=1))[:NUMBERS_SHOWN]
    captions = [
        f"{task.classes[column]}: "
        + " taken for ".join(
            format_number(side[row, column], deviations[column]) for side in (targets, outputs)
        )
        for row, column in zip(worst, errors[worst].argmax(axis=1), strict=True)
    ]
    return Gallery("Worst predictions", "By the error over the target's deviation.", worst, captions)


def _best_and_worst(errors: Floats, captions: list[str]) -> list[Gallery]:
    order = np.argsort(errors)[: np.isfinite(errors).sum()]
    text = "Each row has the input, the truth and the prediction, on the training grid."
    ends = (
        ("Best predictions", order[: min(MAPS_SHOWN, len(order) // 2)]),
        ("Worst predictions", order[::-1][:MAPS_SHOWN]),
    )
    return [
        Gallery(title, text, indices, [captions[index] for index in indices]) for title, indices in ends
    ]
