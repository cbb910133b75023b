"""Items that can be drawn on a grid in any pose, with their targets."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from spherize.data.cache import ArrayCache
from spherize.data.readers import Item, Meshes
from spherize.grids import RingGrid
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.io.maps.map import IGNORED
from spherize.io.shapes.mesh_file import read_mesh
from spherize.transforms.symmetry import pixel_order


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
        self, folder: Path, items: Sequence[Item], digests: Sequence[str], shelf: ArrayCache
    ) -> None:
        self.folder, self.items, self.digests, self.shelf = folder, items, digests, shelf
        self.grid = shelf.reader.reading.grid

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
        reader, is_still = self.shelf.reader, (pose == np.eye(3)).all()
        moves = not is_still and (not isinstance(reader, Meshes) or reader.moves_with(pose))
        order = pixel_order(self.grid, pose) if moves else None
        if isinstance(reader, Meshes) and not is_still and order is None:  # a projection is never blended
            return reader.map_of(read_mesh(self.items[item].path, reader.reading.up), pose)
        values = self.shelf.array(self.items[item], self.digests[item])
        if order is not None:
            return values.reshape(len(values), -1).take(order, axis=1).reshape(values.shape)
        if is_still:
            return values
        from spherize.resampling import resample

        return resample(
            values.copy(), self.grid, self.grid, pose, fill=IGNORED if values.dtype == np.uint8 else None
        )


@dataclass(frozen=True)
class Samples:
    """Some of a data set's items. `inputs` and `targets` hold all, and `items` says which."""

    items: Integers
    inputs: Source
    targets: Source | NDArray[Any]
    soft_labels: Float32Array | None = None  # probabilities to learn in place of the classes

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, indices: Integers) -> Self:
        return replace(self, items=self.items[indices])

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

    def maps(self, indices: Integers, poses: Floats) -> NDArray[Any]:
        return self.inputs.draw(self.items[indices], poses)

    def draw_targets(self, indices: Integers, poses: Floats) -> NDArray[Any]:
        items = self.items[indices]
        if self.soft_labels is not None:
            return self.soft_labels[items]
        return self.targets.draw(items, poses) if isinstance(self.targets, Source) else self.targets[items]
