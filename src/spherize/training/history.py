"""What each epoch scored."""

from collections.abc import Sequence

# `number`, `seconds`, and the loss and the task's own score, each after `train_` and `val_`.
Epoch = dict[str, float]
SCORE_NAMES = {"accuracy": "accuracy", "miou": "mIoU", "rmse": "RMSE", "mae": "MAE", "loss": "loss"}


def best_epoch(history: Sequence[Epoch], select_by: str) -> int:
    """Its number, by the validation split alone. The loss settles a tie."""

    def badness(epoch: Epoch) -> tuple[float, float]:
        share = epoch.get("val_miou", epoch.get("val_accuracy", 0))
        return -share if select_by != "loss" else 0, epoch["val_loss"]

    return int(min(history, key=badness)["number"])


def shown(name: str, value: float) -> str:
    return f"{value:.4g}" if name in ("rmse", "mae", "loss") else f"{value:.2%}"


def epoch_line(epoch: Epoch, score: str) -> str:
    def side(name: str) -> str:
        value, loss = shown(score, epoch[f"{name}_{score}"]), epoch[f"{name}_loss"]
        return f"{name} {SCORE_NAMES[score]} {value}, loss {loss:.3f}"

    return f"{side('train')}  {side('val')}  {epoch['seconds']:.1f} s"
