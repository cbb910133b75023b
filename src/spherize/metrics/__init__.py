"""Scores in torchmetrics' form, in which each pixel counts by its area.

The classes load on first use, so that predicting does not wait for torchmetrics.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spherize.metrics.modules import MAE, RMSE, Accuracy, MeanIoU

__all__ = ["MAE", "RMSE", "Accuracy", "MeanIoU"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'spherize.metrics' has no attribute {name!r}")
    return getattr(import_module("spherize.metrics.modules"), name)


def __dir__() -> list[str]:
    return __all__
