"""A folder as classes and splits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spherize.data.digits import DigitSamples, idx_files, read_digits
from spherize.data.folders import labelled_splits
from spherize.data.samples import MeshSamples, Samples
from spherize.errors import InputError
from spherize.grids import Grid
from spherize.grids.grid import Integers
from spherize.meshes import Projection

DIGIT = "digit"  # what a recipe's `channels` says for MNIST


class Dataset(ABC):
    """What a folder holds. Opening one is quick; `samples` does the work."""

    default_recipe: str

    def __init__(self, folder: Path, labels: dict[str, list[str]]) -> None:
        self.folder, self.labels = folder, labels

    def training_classes(self) -> list[str]:
        if "train" not in self.labels:
            raise InputError(f"{self.folder}: has no training split; add a train folder with meshes in it")
        classes = sorted(set(self.labels["train"]))
        if len(classes) < 2:
            raise InputError(
                f"{self.folder}: has only the class {classes[0]!r}; a classifier needs two or more"
            )
        return classes

    def label_indices(self, split: str, classes: Sequence[str]) -> Integers:
        index = {name: place for place, name in enumerate(classes)}
        if unknown := sorted(set(self.labels[split]) - index.keys()):
            raise InputError(
                f"{self.folder}: has the class {', '.join(map(repr, unknown))}, "
                f"which the training split lacks; the model's classes are {', '.join(classes)}"
            )
        return np.array([index[label] for label in self.labels[split]])

    @abstractmethod
    def samples(
        self, splits: Sequence[str], classes: Sequence[str], grid: Grid, channels: str, up: str | None
    ) -> dict[str, Samples]:
        """The named splits, ready to be drawn."""


class MeshFolder(Dataset):
    default_recipe = "meshes"

    def __init__(self, folder: Path) -> None:
        self.files = labelled_splits(folder)
        super().__init__(
            folder, {split: [file.label for file in files] for split, files in self.files.items()}
        )

    def samples(
        self, splits: Sequence[str], classes: Sequence[str], grid: Grid, channels: str, up: str | None
    ) -> dict[str, Samples]:
        if channels == DIGIT:
            raise InputError(f"{self.folder}: holds meshes, and this recipe is for MNIST's idx files")
        labels = [self.label_indices(split, classes) for split in splits]
        paths = [file.path for split in splits for file in self.files[split]]
        everything = MeshSamples.project(
            self.folder, paths, np.concatenate(labels), Projection.of(grid, channels), up
        )
        parts = np.split(everything.items, np.cumsum([len(part) for part in labels])[:-1])
        return {split: everything.subset(part) for split, part in zip(splits, parts, strict=True)}


class DigitFolder(Dataset):
    default_recipe = "stm-mnist"

    def __init__(self, folder: Path) -> None:
        self.digits = {split: read_digits(folder, split) for split in ("train", "test")}
        super().__init__(
            folder, {split: list(map(str, labels.tolist())) for split, (_, labels) in self.digits.items()}
        )

    def samples(
        self, splits: Sequence[str], classes: Sequence[str], grid: Grid, channels: str, up: str | None
    ) -> dict[str, Samples]:
        if channels != DIGIT:
            raise InputError(
                f"{self.folder}: holds MNIST's digits, and this recipe is for meshes; use stm-mnist"
            )
        return {
            split: DigitSamples(
                np.arange(len(self.labels[split])),
                self.label_indices(split, classes),
                split,
                self.digits[split][0],
                grid,
            )
            for split in splits
        }


def open_dataset(folder: Path) -> Dataset:
    return DigitFolder(folder) if idx_files(folder) else MeshFolder(folder)


def split_off(samples: Samples, fraction: float, seed: int) -> tuple[Samples, Samples]:
    """Hold out `fraction` of each class: at least one sample, and never the last."""
    random = np.random.default_rng(seed)
    held = np.zeros(len(samples), bool)
    for label in np.unique(samples.labels):
        members = random.permutation(np.flatnonzero(samples.labels == label))
        held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
    if not held.any():
        raise InputError("every class has one sample, which leaves none for validation; add more")
    return samples.subset(np.flatnonzero(~held)), samples.subset(np.flatnonzero(held))
