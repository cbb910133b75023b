"""Losses in which each pixel counts by its area, so that the poles of an equirect map count for less."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spherize.errors import InputError
from spherize.grids import Grid
from spherize.io.maps.map import IGNORED

__all__ = ["AreaWeightedCrossEntropyLoss", "AreaWeightedL1Loss", "AreaWeightedMSELoss"]


class _AreaWeightedLoss(nn.Module):
    areas: Tensor

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self.register_buffer("areas", relative_areas(grid), persistent=False)

    def extra_repr(self) -> str:
        return str(self.grid)


class AreaWeightedCrossEntropyLoss(_AreaWeightedLoss):
    """The cross-entropy of a segmentation, averaged over the sphere's area.

        loss = -Σᵢ aᵢ w[yᵢ] log softmax(xᵢ)[yᵢ] / Σᵢ aᵢ w[yᵢ]

    The sums run over the labelled pixels i of the whole batch, with area aᵢ, logits xᵢ and label yᵢ.
    On HEALPix, whose pixels have one area, it equals `torch.nn.CrossEntropyLoss`.

    Args:
        grid: The grid of the logits and the masks.
        weight: The weight w of each class, (K,). By default each is 1.
        ignore_index: The label of pixels that are left out.
        label_smoothing: The share of each label that is spread over all classes, from 0 to 1.

    Examples:
        Only the rows from 45° north to 45° south are wrong here, and they are 71% of the sphere.

        >>> import spherize as sz
        >>> loss = sz.nn.AreaWeightedCrossEntropyLoss(sz.Equirect(4))
        >>> logits, mask = torch.zeros(1, 2, 4, 8), torch.zeros(1, 4, 8, dtype=torch.uint8)
        >>> logits[:, 0], mask[:, 1:3] = 100, 1
        >>> round(loss(logits, mask).item())
        71
    """

    weight: Tensor | None

    def __init__(
        self,
        grid: Grid,
        weight: Tensor | Sequence[float] | None = None,
        ignore_index: int = IGNORED,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(grid)
        if not 0 <= label_smoothing <= 1:
            raise InputError(f"label_smoothing runs from 0 to 1, and is {label_smoothing}")
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.register_buffer("weight", None if weight is None else torch.as_tensor(weight))

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Compute the loss of a batch.

        Args:
            input: Logits, (B, K, *grid.shape).
            target: Labels of any integer type, (B, *grid.shape) or (B, 1, *grid.shape).

        Returns:
            A scalar, which is 0 if no pixel has a label.
        """
        labels = as_labels(target, self.grid, "the target")
        check_logits(input, labels)
        if self.weight is not None and self.weight.shape != input.shape[1:2]:
            raise InputError(
                f"weight has the shape {tuple(self.weight.shape)}, and the logits have "
                f"{input.shape[1]} classes"
            )
        # On a GPU this would wait for the device, whose own kernel refuses such a label.
        if labels.is_cpu and not torch.compiler.is_compiling():
            check_labels(labels, input.shape[1], self.ignore_index, "the target")
        losses, weights = cross_entropy_sums(
            input, labels, self.areas, self.weight, self.ignore_index, self.label_smoothing
        )
        total = weights.sum()
        return losses.sum() / total.where(total > 0, 1)


class AreaWeightedMSELoss(_AreaWeightedLoss):
    """The squared error of a map, averaged over the sphere's area.

        loss = Σᵢ aᵢ (xᵢ - yᵢ)² / Σᵢ aᵢ

    The sums run over every value i of the batch whose target yᵢ is not NaN, and aᵢ is its pixel's area.

    Args:
        grid: The grid of the predictions and the targets.

    Examples:
        >>> import spherize as sz
        >>> target = torch.full((1, 1, 4, 8), 2.0)
        >>> target[..., 0, :] = torch.nan
        >>> sz.nn.AreaWeightedMSELoss(sz.Equirect(4))(torch.zeros(1, 1, 4, 8), target)
        tensor(4.)
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Compute the loss of a batch.

        Args:
            input: Predictions, (B, C, *grid.shape). With one channel, (B, *grid.shape) will do.
            target: Targets of the same shape, with NaN where they are missing.

        Returns:
            A scalar, which is 0 if every target is missing.
        """
        errors, areas = masked_errors(*as_values(input, target, self.grid), self.areas)
        return weighted_mean((errors.square() * areas).sum(), areas.sum())


class AreaWeightedL1Loss(_AreaWeightedLoss):
    """The absolute error of a map, averaged over the sphere's area.

        loss = Σᵢ aᵢ |xᵢ - yᵢ| / Σᵢ aᵢ

    The sums run over every value i of the batch whose target yᵢ is not NaN, and aᵢ is its pixel's area.

    Args:
        grid: The grid of the predictions and the targets.

    Examples:
        >>> import spherize as sz
        >>> sz.nn.AreaWeightedL1Loss(sz.Healpix(1))(torch.zeros(2, 1, 48), torch.full((2, 1, 48), 3.0))
        tensor(3.)
    """

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Compute the loss of a batch.

        Args:
            input: Predictions, (B, C, *grid.shape). With one channel, (B, *grid.shape) will do.
            target: Targets of the same shape, with NaN where they are missing.

        Returns:
            A scalar, which is 0 if every target is missing.
        """
        errors, areas = masked_errors(*as_values(input, target, self.grid), self.areas)
        return weighted_mean((errors.abs() * areas).sum(), areas.sum())


def relative_areas(grid: Grid) -> Tensor:
    """Each pixel's area over the mean area: (grid.size,)."""
    if not isinstance(grid, Grid):
        raise InputError(f"expected a grid, such as sz.Equirect(64) or sz.Healpix(5), and got {grid!r}")
    areas = grid.areas().flatten()
    return areas / areas.mean()


def weighted_mean(total: Tensor, weight: Tensor) -> Tensor:
    """A weighted sum over the sum of its weights; 0 where nothing counts."""
    return total / weight.clamp(min=1e-6)


def cross_entropy_sums(
    logits: Tensor,
    labels: Tensor,
    areas: Tensor | None,
    class_weights: Tensor | None,
    ignore_index: int,
    label_smoothing: float,
) -> tuple[Tensor, Tensor]:
    """Each sample's summed loss and summed weight, both (B,). Without `areas`, each pixel counts once."""
    logits = _widened(logits)
    class_weights = logits.new_ones(logits.shape[1]) if class_weights is None else class_weights.to(logits)
    losses = F.cross_entropy(
        logits,
        labels,
        class_weights,
        ignore_index=ignore_index,
        reduction="none",
        label_smoothing=label_smoothing,
    ).flatten(1)
    bins = with_ignored_last(labels.flatten(1), len(class_weights), ignore_index)
    weights = F.pad(class_weights, (0, 1))[bins]
    if areas is not None:
        areas = areas.to(losses)
        losses, weights = losses * areas, weights * areas
    return losses.sum(1), weights.sum(1)


def with_ignored_last(labels: Tensor, num_classes: int, ignore_index: int) -> Tensor:
    """Labels as indices into a table that has one more entry, for the pixels that are left out."""
    return labels.masked_fill(labels == ignore_index, num_classes)


def masked_errors(outputs: Tensor, targets: Tensor, areas: Tensor) -> tuple[Tensor, Tensor]:
    """Each value's error and area, both (B, C, pixels), and both 0 where the target is NaN."""
    present = ~targets.isnan()
    errors = (_widened(outputs) - targets).where(present, 0).flatten(2)
    return errors, present.flatten(2) * _widened(areas.to(targets.device))


def _widened(values: Tensor) -> Tensor:
    """At least float32, since a sum over a map overflows float16."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def as_labels(mask: Tensor, grid: Grid, name: str) -> Tensor:
    """A batch of masks, with or without a channel, as int64 (B, *grid.shape)."""
    _check_tensor(mask, name)
    if mask.is_floating_point():
        raise InputError(f"{name} has the type {mask.dtype}, and labels are integers; call .long() on it")
    if mask.shape[1:] not in (grid.shape, (1, *grid.shape)):
        pixels = _listed(grid.shape)
        raise InputError(
            f"{name} has the shape {tuple(mask.shape)}, and masks on the grid {grid} are "
            f"(B, {pixels}) or (B, 1, {pixels})"
        )
    return mask.reshape(len(mask), *grid.shape).long()


def as_values(outputs: Tensor, targets: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """Both as (B, C, *grid.shape). They are never broadcast, which would hide a mistake."""
    pair = []
    for maps, name in ((outputs, "the prediction"), (targets, "the target")):
        _check_tensor(maps, name)
        if grid.shape not in (maps.shape[1:], maps.shape[2:]):
            raise InputError(
                f"{name} has the shape {tuple(maps.shape)}, and maps on the grid {grid} are "
                f"(B, C, {_listed(grid.shape)})"
            )
        pair.append(maps[:, None] if maps.shape[1:] == grid.shape else maps)
    if pair[0].shape != pair[1].shape:
        raise InputError(
            f"the prediction has the shape {tuple(outputs.shape)}, and the target {tuple(targets.shape)}"
        )
    return pair[0], pair[1]


def check_logits(logits: Tensor, labels: Tensor) -> None:
    """Refuse logits that do not go with labels (B, *grid.shape)."""
    _check_tensor(logits, "the prediction")
    if (*logits.shape[:1], *logits.shape[2:]) != labels.shape:
        raise InputError(
            f"the logits have the shape {tuple(logits.shape)}, and these masks need "
            f"({len(labels)}, classes, {_listed(labels.shape[1:])})"
        )


def check_labels(labels: Tensor, num_classes: int, ignore_index: int, name: str) -> None:
    """Refuse a label that is no class's."""
    is_stray = ((labels < 0) | (labels >= num_classes)) & (labels != ignore_index)
    if is_stray.any():
        raise InputError(
            f"{name} has the label {int(labels[is_stray][0])}, and the {num_classes} classes run from 0 to "
            f"{num_classes - 1}; ignore_index is {ignore_index}"
        )


def _check_tensor(values: object, name: str) -> None:
    if not isinstance(values, Tensor):
        raise InputError(f"{name} must be a tensor, and is of the type {type(values).__name__}")


def _listed(shape: Sequence[int]) -> str:
    return ", ".join(map(str, shape))
