"""The metric classes. Each keeps float64 sums, which torchmetrics adds up over batches and processes."""

from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from spherize.errors import InputError
from spherize.grids import Grid
from spherize.io.maps.map import IGNORED
from spherize.metrics.functional import class_iou, class_sums, error_sums
from spherize.nn.losses import (
    as_labels,
    as_values,
    check_labels,
    check_logits,
    relative_areas,
    with_ignored_last,
)


class _AreaWeighted(Metric):
    is_differentiable = False
    full_state_update = False
    areas: Tensor

    def __init__(self, grid: Grid, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.grid = grid
        self.register_buffer("areas", relative_areas(grid), persistent=False)

    def _add_sums(self, name: str, *shape: int) -> None:
        self.add_state(name, torch.zeros(shape, dtype=torch.float64), dist_reduce_fx="sum")


class _OfLabels(_AreaWeighted):
    higher_is_better = True
    plot_lower_bound, plot_upper_bound = 0.0, 1.0

    def __init__(self, grid: Grid, num_classes: int | None, ignore_index: int, **kwargs: Any) -> None:
        super().__init__(grid, **kwargs)
        self.num_classes, self.ignore_index = num_classes, ignore_index

    def _class_sums(self, preds: Tensor, target: Tensor) -> Tensor:
        """The area of each class's right, true and predicted pixels: (3, K)."""
        target, count = as_labels(target, self.grid, "the target"), self.num_classes
        if isinstance(preds, Tensor) and preds.is_floating_point():
            check_logits(preds, target)
            if preds.shape[1] < 2:
                raise InputError("the logits have one channel; give labels, such as (logits > 0).long()")
            if preds.shape[1] != (count := count or preds.shape[1]):
                raise InputError(f"the logits have {preds.shape[1]} classes, and num_classes is {count}")
            preds = preds.max(1).indices
        else:
            preds = as_labels(preds, self.grid, "the prediction")
            if len(preds) != len(target):
                raise InputError(f"there are {len(preds)} predictions for {len(target)} targets")
            preds = preds.masked_fill(target == self.ignore_index, self.ignore_index)
            count = count or 1 + int(torch.maximum(preds, target).clamp(min=0).max())
            check_labels(preds, count, self.ignore_index, "the prediction")
        check_labels(target, count, self.ignore_index, "the target")
        # To predict the ignored label is a mistake, but gives that label no score of its own.
        preds = with_ignored_last(preds, count, self.ignore_index)
        return class_sums(preds, target, self.areas[None], count, self.ignore_index).sum((0, 1))


class MeanIoU(_OfLabels):
    """The mean over classes of the intersection over union, by area.

        IoU(k) = area(predicted = k and target = k) / area(predicted = k or target = k)

    The areas are summed over every update before they are divided. A class that is neither in the targets
    nor predicted is left out of the mean.

    Args:
        grid: The grid of the predictions and the masks.
        num_classes: The number of classes, K.
        ignore_index: The label of pixels that are left out.
        per_class: Whether to give each class's IoU, in place of their mean.
        **kwargs: The options of `torchmetrics.Metric`, such as `sync_on_compute`.

    Examples:
        >>> import spherize as sz
        >>> mask = torch.zeros(1, 4, 8, dtype=torch.long)
        >>> mask[:, 2:] = 1
        >>> miou = sz.metrics.MeanIoU(sz.Equirect(4), num_classes=2)
        >>> miou.update(torch.zeros_like(mask), mask)
        >>> miou.compute()
        tensor(0.2500)
    """

    overlaps: Tensor

    def __init__(
        self,
        grid: Grid,
        num_classes: int,
        ignore_index: int = IGNORED,
        per_class: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(grid, _checked_count(num_classes), ignore_index, **kwargs)
        self.per_class = per_class
        self._add_sums("overlaps", 3, num_classes)

    def update(self, preds: Tensor, target: Tensor) -> None:
        """Add a batch.

        Args:
            preds: Logits or probabilities, (B, K, *grid.shape); or integer labels, shaped as `target`.
            target: Labels of any integer type, (B, *grid.shape) or (B, 1, *grid.shape).
        """
        self.overlaps += self._class_sums(preds, target).to(self.overlaps.device)

    def compute(self) -> Tensor:
        """Score all that was added since the last `reset`.

        Returns:
            A scalar; or (K,) with `per_class`, which is NaN for a class that was left out.
        """
        iou = class_iou(self.overlaps)
        return (iou if self.per_class else iou.nanmean()).float()


class Accuracy(_OfLabels):
    """The share of the labelled area that is predicted rightly.

        accuracy = area(predicted = target) / area(target is not ignored)

    Args:
        grid: The grid of the predictions and the masks.
        num_classes: The number of classes, K. If it is given, a label beyond it is refused.
        ignore_index: The label of pixels that are left out.
        **kwargs: The options of `torchmetrics.Metric`, such as `sync_on_compute`.

    Examples:
        Half of the rows are right here, but they are those at the poles.

        >>> import spherize as sz
        >>> mask = torch.zeros(1, 4, 8, dtype=torch.long)
        >>> mask[:, 1:3] = 1
        >>> sz.metrics.Accuracy(sz.Equirect(4))(torch.zeros_like(mask), mask)
        tensor(0.2929)
    """

    right_and_all: Tensor

    def __init__(
        self, grid: Grid, num_classes: int | None = None, ignore_index: int = IGNORED, **kwargs: Any
    ) -> None:
        count = None if num_classes is None else _checked_count(num_classes)
        super().__init__(grid, count, ignore_index, **kwargs)
        self._add_sums("right_and_all", 2)

    def update(self, preds: Tensor, target: Tensor) -> None:
        """Add a batch.

        Args:
            preds: Logits or probabilities, (B, K, *grid.shape); or integer labels, shaped as `target`.
            target: Labels of any integer type, (B, *grid.shape) or (B, 1, *grid.shape).
        """
        self.right_and_all += self._class_sums(preds, target)[:2].sum(1).to(self.right_and_all.device)

    def compute(self) -> Tensor:
        """Score all that was added since the last `reset`.

        Returns:
            A scalar, which is NaN if no pixel had a label.
        """
        return (self.right_and_all[0] / self.right_and_all[1]).float()


class _OfErrors(_AreaWeighted):
    higher_is_better = False
    plot_lower_bound = 0.0
    errors: Tensor  # the area, and the squared and absolute errors over it

    def __init__(self, grid: Grid, **kwargs: Any) -> None:
        super().__init__(grid, **kwargs)
        self._add_sums("errors", 3)

    def update(self, preds: Tensor, target: Tensor) -> None:
        """Add a batch.

        Args:
            preds: Predictions, (B, C, *grid.shape). With one channel, (B, *grid.shape) will do.
            target: Targets of the same shape, with NaN where they are missing.
        """
        preds, target = as_values(preds, target, self.grid)
        sums = error_sums(preds.detach(), target.detach(), self.areas)
        self.errors += sums.sum((0, 2)).to(self.errors.device)


class RMSE(_OfErrors):
    """The root of the mean squared error, by area.

        RMSE = sqrt(Σᵢ aᵢ (xᵢ - yᵢ)² / Σᵢ aᵢ)

    The sums run over every value i of every channel and update whose target yᵢ is not NaN, and aᵢ is its
    pixel's area.

    Args:
        grid: The grid of the predictions and the targets.
        **kwargs: The options of `torchmetrics.Metric`, such as `sync_on_compute`.

    Examples:
        >>> import spherize as sz
        >>> target = torch.zeros(1, 1, 4, 8)
        >>> target[..., :2] = 4
        >>> sz.metrics.RMSE(sz.Equirect(4))(torch.zeros(1, 1, 4, 8), target)
        tensor(2.)
    """

    def compute(self) -> Tensor:
        """Score all that was added since the last `reset`.

        Returns:
            A scalar, which is NaN if every target was missing.
        """
        return (self.errors[1] / self.errors[0]).sqrt().float()


class MAE(_OfErrors):
    """The mean absolute error, by area.

        MAE = Σᵢ aᵢ |xᵢ - yᵢ| / Σᵢ aᵢ

    The sums run over every value i of every channel and update whose target yᵢ is not NaN, and aᵢ is its
    pixel's area.

    Args:
        grid: The grid of the predictions and the targets.
        **kwargs: The options of `torchmetrics.Metric`, such as `sync_on_compute`.

    Examples:
        >>> import spherize as sz
        >>> target = torch.zeros(1, 1, 4, 8)
        >>> target[..., :2] = 4
        >>> sz.metrics.MAE(sz.Equirect(4))(torch.zeros(1, 1, 4, 8), target)
        tensor(1.)
    """

    def compute(self) -> Tensor:
        """Score all that was added since the last `reset`.

        Returns:
            A scalar, which is NaN if every target was missing.
        """
        return (self.errors[2] / self.errors[0]).float()


def _checked_count(num_classes: int) -> int:
    if not isinstance(num_classes, Integral) or num_classes < 1:
        raise InputError(f"num_classes is a whole number, 1 or more, and not {num_classes!r}")
    return int(num_classes)
