"""What each epoch scored."""

from collections.abc import Sequence

# `number`, `seconds`, and the loss and the task's scores, each after `train_` and `val_`.
Epoch = dict[str, float]
SCORE_NAMES = {"accuracy": "accuracy", "miou": "mIoU", "rmse": "RMSE", "mae": "MAE", "loss": "loss"}


def criterion(history: Sequence[Epoch], select_by: str) -> str:
    """`select_by` if every epoch has that score, and else the task's own; regression's is its loss."""
    names = (select_by, "miou", "accuracy", "loss")
    return next(name for name in names if all(f"val_{name}" in epoch for epoch in history))


def best_epoch(history: Sequence[Epoch], select_by: str) -> int:
    """Its number, by the validation split alone. The loss settles a tie."""
    name = criterion(history, select_by)

    def badness(epoch: Epoch) -> tuple[float, float]:
        return 0 if name == "loss" else -epoch[f"val_{name}"], epoch["val_loss"]

    return int(min(history, key=badness)["number"])


def shown(name: str, value: float) -> str:
    return f"{value:.4g}" if name in ("rmse", "mae", "loss") else f"{value:.2%}"


def epoch_line(epoch: Epoch, score: str) -> str:
    def side(name: str) -> str:
        value, loss = shown(score, epoch[f"{name}_{score}"]), epoch[f"{name}_loss"]
        return f"{name} {SCORE_NAMES[score]} {value}, loss {loss:.3f}"

    return f"{side('train')}  {side('val')}  {epoch['seconds']:.1f} s"
