"""What each epoch scored."""

from collections.abc import Sequence
from typing import NamedTuple


class Epoch(NamedTuple):
    number: int
    train_loss: float
    train_accuracy: float
    val_loss: float
    val_accuracy: float
    seconds: float

    def __str__(self) -> str:
        return (
            f"train {self.train_accuracy:.1%}, loss {self.train_loss:.3f}  "
            f"val {self.val_accuracy:.1%}, loss {self.val_loss:.3f}  {self.seconds:.1f} s"
        )


def best_epoch(history: Sequence[Epoch], select_by: str) -> Epoch:
    """By the validation split alone. Its loss settles a tie in accuracy."""
    return min(
        history, key=lambda epoch: (-epoch.val_accuracy if select_by == "accuracy" else 0, epoch.val_loss)
    )
