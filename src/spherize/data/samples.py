"""Items that can be drawn on a grid in any pose, with their targets."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spherize.data.cache import ArrayCache
from spherize.data.readers import Item, Meshes
from spherize.grids import RingGrid
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.io.shapes.mesh_file import read_mesh
from spherize.transforms.moving import is_identity, move
from spherize.transforms.symmetry import is_symmetry

Batch = tuple[NDArray[Any], NDArray[Any]]


class Step(NamedTuple):
    """One process's part in one step of training."""

    seed: int
    epoch: int
    number: int
    rank: int
    ranks: int


class Source(ABC):
    """One side of every item of a data set: the inputs, or maps of targets."""

    grid: RingGrid
    # Whether a rotated data set gives an item one rotation for good, or a new one at every epoch.
    keeps_rotation: ClassVar[bool] = False

    @abstractmethod
    def name(self, item: int) -> str:
        """What the report calls an item."""

    @abstractmethod
    def fingerprint(self, item: int) -> int:
        """A number that stays with an item, whatever else the data set holds."""

    def keys(self, item: int) -> tuple[int, ...]:
        """Numbers by which a later run knows an item again, the surest first."""
        return (self.fingerprint(item),)

    @abstractmethod
    def draw(self, items: Integers, poses: Floats) -> NDArray[Any]:
        """Maps (B, C, *grid.shape) of items that are first multiplied by `poses` (B, 3, 3)."""


class Cached(Source):
    """Arrays that stream from the cache, so that memory does not grow with their number."""

    def __init__(
        self, folder: Path, items: Sequence[Item], digests: Sequence[str], cache: ArrayCache
    ) -> None:
        self.folder, self.items, self.digests, self.cache = folder, items, digests, cache
        self.grid = cache.reader.reading.grid

    def name(self, item: int) -> str:
        path = self.items[item].path
        return (path.relative_to(self.folder) if path.is_relative_to(self.folder) else path).as_posix()

    def fingerprint(self, item: int) -> int:
        return int(self.digests[item][:15], 16)

    def keys(self, item: int) -> tuple[int, ...]:
        """Its content, which outlasts a new name, and its name, which outlasts an edit."""
        name = os.fsencode(self.items[item].path).removeprefix(os.fsencode(self.folder)).lstrip(b"/\\")
        return self.fingerprint(item), int(hashlib.sha256(name).hexdigest()[:15], 16)

    def draw(self, items: Integers, poses: Floats) -> NDArray[Any]:
        return np.stack([self._posed(item, pose) for item, pose in zip(items.tolist(), poses, strict=True)])

    def _posed(self, item: int, pose: Floats) -> NDArray[Any]:
        reader = self.cache.reader
        # A projection is never blended.
        if isinstance(reader, Meshes) and not (
            is_identity(pose) or (reader.moves_with(pose) and is_symmetry(self.grid, pose))
        ):
            return reader.map_of(read_mesh(self.items[item].path, reader.reading.up), pose)
        return move(self.cache.array(self.items[item], self.digests[item]), self.grid, pose)


@dataclass(frozen=True)
class Samples:
    """Some of a data set's items. `inputs` and `targets` hold all, and `items` says which."""

    items: Integers
    inputs: Source
    targets: Source | NDArray[Any]
    soft_labels: Float32Array | None = None  # probabilities to learn in place of the classes

    # Whether batches may be drawn ahead, on several threads.
    is_thread_safe: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, indices: Integers) -> Self:
        return replace(self, items=self.items[indices])

    def held_out(self, held: NDArray[np.bool_]) -> tuple["Samples", "Samples"]:
        """The samples to train on, and the `held` ones."""
        return self.subset(np.flatnonzero(~held)), self.subset(np.flatnonzero(held))

    @property
    def labels(self) -> Integers:
        """Each sample's class. Where the targets are no classes, all share one."""
        if isinstance(self.targets, np.ndarray) and self.targets.ndim == 1:
            return self.targets[self.items]
        return np.zeros_like(self.items)

    def name(self, index: int) -> str:
        return self.inputs.name(self.items[index])

    def fingerprint(self, index: int) -> int:
        return self.inputs.fingerprint(self.items[index])

    def keys(self) -> Integers:
        """A row for each sample."""
        return np.array([self.inputs.keys(item) for item in self.items.tolist()])

    def batch(self, indices: Integers, poses: Floats, step: Step | None = None) -> Batch:
        """Maps and targets. A training `step` gets new ones, from a source that can make them."""
        return self.maps(indices, poses), self.draw_targets(indices, poses)

    def maps(self, indices: Integers, poses: Floats) -> NDArray[Any]:
        return self.inputs.draw(self.items[indices], poses)

    def draw_targets(self, indices: Integers, poses: Floats) -> NDArray[Any]:
        items = self.items[indices]
        if self.soft_labels is not None:
            return self.soft_labels[items]
        return self.targets.draw(items, poses) if isinstance(self.targets, Source) else self.targets[items]
