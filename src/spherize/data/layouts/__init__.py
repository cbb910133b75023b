"""The ways in which a folder can hold a data set, one a module; and the one way to open any data."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from spherize.data.dataset import Dataset
from spherize.data.layouts.folder import open_folder
from spherize.grids import Grid

if TYPE_CHECKING:
    import torch.utils.data

Split: TypeAlias = Union[str, PathLike[str], tuple[Any, Any], "torch.utils.data.Dataset[Any]"]
Data: TypeAlias = Split | Mapping[str, Split]


def open_dataset(
    data: Data,
    fold: int | None = None,
    grid: Grid | str | None = None,
    *,
    out: Path | None = None,
    default_grid: Grid | None = None,
) -> Dataset:
    """A folder, a pair of maps and targets, a PyTorch data set, or a dict of those by split.

    `grid` is the one that tensors are on. Without it they are on `default_grid` if they fit that, or else
    on the only grid of their shape. `out` is where a run is to go, which must not change a folder's layout.
    """
    if isinstance(data, str | PathLike):
        return open_folder(Path(data), fold, out)
    from spherize.data.objects import Splits  # here, since it loads torch

    return Splits(data, fold, grid, default_grid)
