"""The user's own loss, given its arguments as PyTorch's losses take them."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from spherize.errors import InputError

Loss = Callable[[Tensor, Tensor], Tensor]


class OwnLoss:
    def __init__(self, loss: Loss, task: str, device: torch.device) -> None:
        self.loss = copy.deepcopy(loss).to(device) if isinstance(loss, nn.Module) else loss
        self.task, self.device = task, device

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        if self.task == "segmentation":
            targets = targets[:, 0].long()
        elif targets.is_floating_point():
            targets = targets.to(outputs.dtype)
        value = self.loss(outputs, targets)
        if not isinstance(value, Tensor) or value.numel() != 1:
            got = f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise InputError(f"the loss must give one number as a tensor, such as a mean, and gave {got}")
        if outputs.requires_grad and not value.requires_grad:
            raise InputError("the loss has no gradient; compute it from the outputs by torch's operations")
        return value.reshape(())

    @torch.no_grad()
    def column(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """A batch's loss once for each sample, (B, 1), so that a mean weighs the batches by their sizes."""
        value = self(outputs.to(self.device), targets.to(self.device))
        return value.to("cpu", torch.float64).expand(len(outputs), 1)


def name_of(loss: Loss | None) -> str:
    """What a run records of it."""
    if loss is None:
        return ""
    if not callable(loss) or isinstance(loss, type):
        raise InputError(f"loss is a function of (outputs, targets), such as nn.L1Loss(), not {loss!r}")
    return getattr(loss, "__name__", type(loss).__name__)
