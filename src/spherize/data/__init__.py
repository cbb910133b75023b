"""Data sets for a training loop of one's own.

Names load on first use, so that opening a folder does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spherize.data.folder_dataset import FolderDataset

__all__ = ["FolderDataset"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("spherize.data.folder_dataset"), name)


def __dir__() -> list[str]:
    return __all__
