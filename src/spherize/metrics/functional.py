"""The sums that scores are made of. The built-in loop and the metric classes both add these up."""

import torch
from torch import Tensor

from spherize.nn.losses import masked_errors, with_ignored_last


def class_sums(
    predicted: Tensor, target: Tensor, weightings: Tensor, num_classes: int, ignore_index: int
) -> Tensor:
    """The weight of each class's right, true and predicted pixels, in float64: (B, W, 3, num_classes).

    The labels are (B, ...), and `weightings` (W, pixels) has a row for each way to weigh the pixels.
    """
    target = with_ignored_last(target.flatten(1).long(), num_classes, ignore_index)
    predicted = predicted.flatten(1).masked_fill(target == num_classes, num_classes)
    bins = torch.stack([target.masked_fill(target != predicted, num_classes), target, predicted], dim=1)
    sums = [
        weights.new_zeros(len(bins), 3, num_classes + 1).scatter_add_(2, bins, weights.expand(bins.shape))
        for weights in weightings.to(bins.device, torch.float64)
    ]
    return torch.stack(sums, dim=1)[..., :num_classes]


def class_iou(sums: Tensor) -> Tensor:
    """Intersection over union, from sums (3, K); NaN for a class that is neither true nor predicted."""
    right, true, predicted = sums
    return right / (true + predicted - right)


def class_accuracy(sums: Tensor) -> Tensor:
    """The share of each class that was found, from sums (3, K). It is NaN for a class that is absent."""
    right, true, _ = sums
    return right / true


def error_sums(outputs: Tensor, targets: Tensor, areas: Tensor) -> Tensor:
    """The area that has a target, and the squared and absolute errors over it, in float64: (B, 3, C)."""
    errors, areas = (x.double() for x in masked_errors(outputs, targets, areas))
    return torch.stack([(areas * values).sum(2) for values in (1, errors.square(), errors.abs())], dim=1)
