"""Data that is given as Python objects, split by split."""

import hashlib
from collections.abc import Mapping, Sequence, Sized
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset, TensorDataset

from spherize.data.dataset import Dataset, Prepared
from spherize.data.files import split_named
from spherize.data.folder_dataset import FolderDataset
from spherize.data.layouts.folder import open_folder
from spherize.data.readers import PreprocessConfig
from spherize.data.tensors import InMemory, Tensors
from spherize.data.torch_datasets import TorchDataset
from spherize.errors import InputError
from spherize.grids import Grid, parse_grid
from spherize.grids.grid import Integers


class Splits(Dataset):
    """Each split is a data set of its own. The first decides the recipe and the classes."""

    def __init__(
        self, data: Any, fold: int | None, grid: Grid | str | None, usual_grid: Grid | None
    ) -> None:
        named = _by_split(data) if isinstance(data, Mapping) else {"train": data}
        if not isinstance(grid := parse_grid(grid) if isinstance(grid, str) else grid, Grid | None):
            raise InputError(f"expected a grid such as sz.Equirect(256), got {grid!r}")
        self.parts: dict[str, Dataset] = {}
        for split, part in named.items():
            whose = f" of {split}" * isinstance(data, Mapping)
            self.parts[split] = _opened(part, split, whose, fold, grid, usual_grid)
        self.split_names, self.first = list(self.parts), next(iter(self.parts.values()))
        self.task, self.folder = self.first.task, Path(str(self.first.folder).removesuffix(" of train"))
        for split, part in self.parts.items():
            if part.task != self.task:
                raise InputError(
                    f"the targets of {self.split_names[0]} are for {self.task}, and those of {split} for "
                    f"{part.task}; integers are classes, and floats are numbers"
                )

    @property
    def default_recipe(self) -> str:
        return self.first.default_recipe

    def defaults(self) -> dict[str, Any]:
        return self.first.defaults()

    def overrides(self) -> dict[str, Any]:
        return self.first.overrides()

    def prepare(
        self,
        splits: Sequence[str],
        reading: PreprocessConfig,
        outputs: list[str] | None = None,
        skip_bad: bool = False,
    ) -> Prepared:
        parts = []
        for split in splits:
            parts.append(self.parts[split].prepare([split], reading, outputs, skip_bad))
            outputs = parts[0].outputs
        return Prepared(
            {split: part.splits[split] for split, part in zip(splits, parts, strict=True)},
            parts[0].outputs,
            hashlib.sha256(repr([list(splits), *(part.digest for part in parts)]).encode()).hexdigest(),
            tuple(problem for part in parts for problem in part.skipped),
            parts[0].has_ring_files,
        )


class FolderSplit(Dataset):
    """A split of a folder, under any name. It is read from its files, so that meshes can still be posed."""

    def __init__(
        self, split: str, layout: Dataset, given: FolderDataset | None, indices: Integers | None = None
    ) -> None:
        self.layout, self.given, self.indices = layout, given, indices
        self.folder, self.task, self.split_names = layout.folder, layout.task, [split]
        self.own = given.split if given is not None else split if split in layout.split_names else "train"
        if given is None and self.own != split and layout.split_names != ["train"]:
            raise InputError(f"{self.folder}: has splits, and {split} is not among them")

    @property
    def default_recipe(self) -> str:
        return self.layout.default_recipe

    def defaults(self) -> dict[str, Any]:
        return self.layout.defaults()

    def overrides(self) -> dict[str, Any]:
        return {} if self.given is None else dict(self.given.keys)

    def prepare(
        self,
        splits: Sequence[str],
        reading: PreprocessConfig,
        outputs: list[str] | None = None,
        skip_bad: bool = False,
    ) -> Prepared:
        if self.given is not None:
            outputs, skip_bad = outputs or self.given.classes, skip_bad or self.given.skip_bad
        keys = self.overrides()  # what they say of these files holds, whatever the other splits are like
        options = reading.options._replace(
            **{key: keys[key] for key in keys.keys() & {"order", "coverage"}}
        )
        reading = reading._replace(options=options, up=keys.get("up", reading.up))
        data = self.layout.prepare([self.own], reading, outputs, skip_bad)
        samples, digest = data.splits[self.own], data.digest
        if self.indices is not None:
            samples = samples.subset(self.indices)
            digest = hashlib.sha256(digest.encode() + self.indices.tobytes()).hexdigest()
        return data._replace(splits={self.split_names[0]: samples}, digest=digest)


def _by_split(data: Mapping[Any, Any]) -> dict[str, Any]:
    named = {split_named(str(name)): part for name, part in data.items()}
    if not named or None in named or len(named) < len(data):
        raise InputError(
            f"a dict of data has the keys 'train', 'val' and 'test', or some; got {list(data)}"
        )
    return {split: named[split] for split in ("train", "val", "test") if split in named}


def _opened(
    data: Any, split: str, whose: str, fold: int | None, grid: Grid | None, usual_grid: Grid | None
) -> Dataset:
    if isinstance(data, str | PathLike):
        return FolderSplit(split, open_folder(Path(data), fold), None)
    inner, indices = data, None
    while _reads_as(inner, Subset):
        own = np.array(inner.indices, np.int64)
        inner, indices = inner.dataset, own if indices is None else own[indices]
    if _reads_as(inner, FolderDataset) and inner.transform is None and len(data):
        return FolderSplit(split, inner.layout, inner, indices)

    pair = data.tensors if _reads_as(data, TensorDataset) else data
    while isinstance(inner, ConcatDataset):
        inner = inner.datasets[0]
    if isinstance(own_grid := getattr(inner, "grid", None), Grid):
        grid = own_grid
    if isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Tensor | np.ndarray):
        opened: InMemory = Tensors(f"the tensors{whose}", split, pair[0], pair[1], grid, usual_grid)
    else:
        _check_is_dataset(data)
        opened = TorchDataset(f"the {type(data).__name__}{whose}", split, data, grid, usual_grid)
    if isinstance(classes := getattr(inner, "classes", None), list | tuple | np.ndarray) and len(classes):
        opened.classes = list(map(str, classes))
    if isinstance(inner, FolderDataset) and opened.form.channels == inner.channel_count:
        opened.channels = str(inner.keys["channels"])
    return opened


def _reads_as(data: Any, kind: type[Any]) -> bool:
    """Whether `data` is of that class, and no subclass has changed its samples."""
    return isinstance(data, kind) and type(data).__getitem__ is kind.__getitem__


def _check_is_dataset(data: Any) -> None:
    if isinstance(data, DataLoader):
        raise InputError("a DataLoader gives batches, which the recipe decides; give its .dataset")
    is_indexed = isinstance(data, Sized) and hasattr(data, "__getitem__")
    if isinstance(data, Tensor | np.ndarray | Mapping) or not (
        is_indexed or isinstance(data, IterableDataset)
    ):
        raise InputError(
            "data is a folder, a pair (maps, targets), a Dataset of (map, target) with a len(), an "
            f"IterableDataset, or a dict of those by split; got {type(data).__name__}"
        )
