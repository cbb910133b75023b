"""Labelled shapes that can be drawn on a grid in any pose."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from spherize.console import on_all_cores
from spherize.data.augmentation import MIRROR
from spherize.data.cache import cached_map, read_entry
from spherize.errors import all_or_refuse
from spherize.grids import Grid
from spherize.grids.grid import Floats, Integers, Singles
from spherize.io import read_mesh
from spherize.meshes import Projection


@dataclass(frozen=True)
class Samples(ABC):
    """Some of a data set's items. Subclasses hold all items, and `items` says which these are."""

    items: Integers
    labels: Integers
    # Whether a rotated data set gives a sample one rotation for good, or a new one at every epoch.
    keeps_rotation: ClassVar[bool] = False

    def __len__(self) -> int:
        return len(self.items)

    def subset(self, indices: Integers) -> Self:
        return replace(self, items=self.items[indices], labels=self.labels[indices])

    @abstractmethod
    def name(self, index: int) -> str:
        """What the report calls a sample."""

    @abstractmethod
    def fingerprint(self, index: int) -> int:
        """A number that stays with a sample, whatever else the data set holds."""

    @abstractmethod
    def maps(self, indices: Integers, poses: Floats) -> Singles:
        """Maps (B, C, *grid.shape) of samples whose shapes are first multiplied by `poses` (B, 3, 3)."""


@dataclass(frozen=True)
class MeshSamples(Samples):
    folder: Path
    paths: Sequence[Path]
    entries: Sequence[Path]
    projection: Projection
    up: str | None

    @classmethod
    def project(
        cls, folder: Path, paths: Sequence[Path], labels: Integers, projection: Projection, up: str | None
    ) -> Self:
        """Fill the cache on all cores. Every file that cannot be read is named in one error."""
        entries = all_or_refuse(
            on_all_cores(lambda path: cached_map(path, projection, up), paths, "Projecting")
        )
        return cls(np.arange(len(paths)), labels, folder, paths, entries, projection, up)

    def name(self, index: int) -> str:
        return self.paths[self.items[index]].relative_to(self.folder).as_posix()

    def fingerprint(self, index: int) -> int:
        return int(self.entries[self.items[index]].name[:15], 16)

    def maps(self, indices: Integers, poses: Floats) -> Singles:
        items, mirror = self.items[indices], _mirror_order(self.projection.grid)
        mirrored = (poses == MIRROR).all(axis=(1, 2)) & (mirror is not None)
        moved = (poses != np.eye(3)).any(axis=(1, 2)) & ~mirrored
        maps = np.empty((len(items), *self.projection.shape), np.float32)
        for place in np.flatnonzero(~moved):
            values = read_entry(self.entries[items[place]], self.projection)
            maps[place] = values.reshape(len(values), -1)[:, mirror] if mirrored[place] else values

        def draw(place: int) -> None:  # the mesh is turned, never its picture
            maps[place] = self.projection(
                read_mesh(self.paths[items[place]], self.up).transformed(poses[place])
            )

        if moved.any():
            all_or_refuse(on_all_cores(draw, np.flatnonzero(moved).tolist()))
        return maps


@lru_cache(maxsize=4)
def _mirror_order(grid: Grid) -> Integers | None:
    """The pixel at (−x, y, z) for each pixel, if the grid has one, which saves projecting again."""
    (ring, place), (_, count, phase) = grid.ring_places(), grid.rings()
    if (count % 2).any():
        return None
    reflected = (count // 2 - (2 * phase).astype(np.int64))[ring] - place
    ring_index = grid.from_rings(np.arange(grid.size)).astype(np.int64)
    return np.argsort(ring_index.ravel())[
        (np.arange(grid.size) - place + reflected % count[ring])[ring_index]
    ]
