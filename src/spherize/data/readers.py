"""From an item's files to an array on the network's grid."""

import hashlib
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, naming
from spherize.grids import RingGrid
from spherize.grids.grid import Float32Array, Floats
from spherize.io.maps.map import IGNORED, MISSING_DEPTH, Kind, Map, Options, distinct
from spherize.io.maps.map_file import read_as
from spherize.io.shapes.mesh_file import MeshFile, read_mesh
from spherize.io.suffixes import MESH_SUFFIXES, suffix_of
from spherize.meshes import Mesh, Projection
from spherize.meshes.alignment import ALIGNMENTS

DIGIT, RGB, RGBD, FIELDS = "digit", "rgb", "rgbd", "fields"


class Item(NamedTuple):
    path: Path
    target: Any = None  # a class's name, numbers, or the path of a map
    depth: Path | None = None


class PreprocessConfig(NamedTuple):
    """The part of a recipe that says how files are read."""

    grid: RingGrid
    channels: str
    up: str | None = None
    options: Options = Options()
    depth_scale: float = 1.0
    ignore: int = IGNORED
    averaging: bool = True
    align: str | None = None


@dataclass(frozen=True)
class Reader(ABC):
    reading: PreprocessConfig
    dtype: ClassVar[str] = "<f4"

    @property
    def shape(self) -> tuple[int, ...]:
        return -1, *self.reading.grid.shape

    @property
    def key(self) -> str:
        """Everything but the files that decides the array."""
        return repr(self)

    def files(self, item: Item) -> list[Path]:
        return [item.path]

    def digest(self, item: Item) -> str:
        digest = hashlib.sha256()
        for path in self.files(item):
            with naming(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @abstractmethod
    def read(self, item: Item) -> NDArray[Any]:
        """(C, *grid.shape)"""

    @property
    def options(self) -> Options:
        """The default `missing` is depth's, so it is left to the file. Any other holds for all values."""
        options, needed = self.reading.options, self.reading.grid if self.reading.averaging else None
        missing = None if options.missing == MISSING_DEPTH else options.missing
        return options._replace(needed=needed, missing=missing)

    def _map(self, path: Path, kind: Kind, like: Path | None = None) -> Map:
        return read_as(path, kind, self.options, like)

    def _resampled(self, map: Map) -> NDArray[Any]:
        return map.on(self.reading.grid, mode=None if self.reading.averaging else "bilinear").values


class Meshes(Reader):
    @property
    def projection(self) -> Projection:
        return Projection.of(self.reading.grid, self.reading.channels)

    def digest(self, item: Item) -> str:
        return MeshFile.read(item.path, self.reading.up).digest()

    def read(self, item: Item) -> NDArray[Any]:
        return self.map_of(read_mesh(item.path, self.reading.up))

    def map_of(self, mesh: Mesh, pose: Floats | None = None) -> Float32Array:
        """With `align`, a pose acts along the shape's own axes, and the shape is then aligned again."""
        settled = ALIGNMENTS[self.reading.align]
        return self.projection(settled(mesh if pose is None else settled(mesh).transformed(pose)))

    def moves_with(self, pose: Floats) -> bool:
        """Whether turning the mesh turns its map. Only quarter turns keep the lights and the box."""
        has_axes = self.reading.align or not {"shading", "box"}.isdisjoint(self.projection.kinds)
        return self.reading.align != "axes" and (not has_axes or np.allclose(pose, pose.round()))


class Maps(Reader):
    """Photos, with depth or without, and fields."""

    @property
    def kind(self) -> Kind:
        return "values" if self.reading.channels.startswith(FIELDS) else "photo"

    @property
    def options(self) -> Options:
        """Fields are no depth, whatever their format."""
        options = super().options
        return options._replace(missing=options.missing or (), channels=channel_count(self.reading))

    def files(self, item: Item) -> list[Path]:
        if self.reading.channels != RGBD:
            return [item.path]
        if item.depth is None:
            raise InputError(
                f"{item.path}: has no depth map of the same name in a `depth` folder beside its own"
            )
        return [item.path, item.depth]

    def read(self, item: Item) -> NDArray[Any]:
        return self.framed(item)[0]

    def framed(self, item: Item) -> tuple[NDArray[Any], Map]:
        """The array, and the map that it was made from."""
        if suffix_of(item.path) in MESH_SUFFIXES:
            raise InputError(f"{item.path}: is a mesh, and this model reads maps")
        path, *depth = self.files(item)
        map = self._map(path, self.kind)
        with naming(path):
            values = self.on_grid(map, channel_count(self.reading) - len(depth))
        for path in depth:
            options = self.options._replace(missing=self.reading.options.missing, channels=1)
            distances = self._resampled(read_as(path, "values", options, item.path))
            if len(distances) != 1:
                raise InputError(
                    f"{path}: has {len(distances)} channels, and depth is one; save it as grey"
                )
            values = np.concatenate([values, distances * self.reading.depth_scale], dtype=np.float32)
        return values, map

    def on_grid(self, map: Map, count: int) -> NDArray[Any]:
        if len(map.values) != count and (self.kind, len(map.values), count) != ("photo", 1, 3):
            raise InputError(f"has {len(map.values)} channel(s), where {count} are expected")
        if np.isnan(map.values).all():
            raise InputError("has no values, since every pixel is missing")
        if self.kind == "photo":
            check_range(map)
        values = self._resampled(map).astype(np.float32, copy=False)
        return values if len(values) == count else values.repeat(count, axis=0)


def check_range(photo: Map) -> None:
    """Only floats can be out of range. An image of them may be HDR, whose bright parts pass 1."""
    if photo.dtype in ("uint8", "uint16") and photo.image_size:
        return
    colours = photo.values[:3]
    low, high = (extreme.reduce(colours, axis=None) for extreme in (np.fmin, np.fmax))
    if low >= -0.5 and high <= 1.5:  # resizing and noise overshoot a little
        return
    if photo.image_size and low >= -0.5:
        are_bytes = high < 256 and (np.nanmedian(colours) > 16 or not (colours % 1 > 0).any())
        if not are_bytes:
            return
    way_out = "divide it by 255, or give it as uint8" if 0 <= low < high < 256 else "scale it to that range"
    raise InputError(f"runs from {low:.4g} to {high:.4g}, and a photo runs from 0 to 1; {way_out}")


class TargetMaps(Reader):
    def files(self, item: Item) -> list[Path]:
        return [item.target, item.path]

    def read(self, item: Item) -> NDArray[Any]:
        return self._resampled(self._map(item.target, "values", item.path))


@dataclass(frozen=True)
class Masks(TargetMaps):
    """Labels as class indices, with 255 for none."""

    class_count: int = IGNORED
    colours: tuple[tuple[int, int], ...] = ()
    dtype = "u1"

    def read(self, item: Item) -> NDArray[Any]:
        mask = self._map(item.target, "labels", item.path)
        stored = distinct(mask.values)
        with naming(item.target):
            indices = np.array(self.indices(stored.tolist(), mask.kind), np.uint8)
        labels = mask.on(self.reading.grid, mode="nearest").values
        return indices[np.searchsorted(stored, labels)]

    def indices(self, stored: list[Any], kind: Kind) -> list[int]:
        if kind == "colour labels":
            colours = dict(self.colours) | {-1: IGNORED}
            if all(value in colours for value in stored):
                stored = [colours[value] for value in stored]
            elif not self.colours and all(value < 0 or value % 0x010101 == 0 for value in stored):
                stored = [value & 255 for value in stored]  # a grey mask that was saved as colour
            else:
                unknown = next(value for value in stored if value not in colours)
                raise InputError(
                    f"has the colour #{unknown:06x}, which classes.txt does not name; add a line such as "
                    f"`wall #{unknown:06x}`, or save the mask without smoothing"
                )
        known = {value: value for value in range(self.class_count)} | {
            IGNORED: IGNORED,
            self.reading.ignore: IGNORED,
        }
        if unknown := [value for value in stored if value not in known]:
            raise InputError(
                f"has the label {unknown[0]}, and the classes run from 0 to {self.class_count - 1}, with "
                f"{IGNORED} for none; name it in classes.txt, or ignore it with --set ignore={unknown[0]}"
            )
        return [known[value] for value in stored]


def input_reader(reading: PreprocessConfig) -> Meshes | Maps:
    return Maps(reading) if reads_maps(reading.channels) else Meshes(reading)


def reads_maps(channels: str) -> bool:
    return channels in (RGB, RGBD) or channels.startswith(FIELDS)


def channel_count(reading: PreprocessConfig) -> int:
    if fields := re.fullmatch(rf"{FIELDS}:([1-9]\d{{0,3}})", reading.channels):
        return int(fields[1])
    counts = {DIGIT: 1, RGB: 3, RGBD: 4}
    return counts.get(reading.channels) or Meshes(reading).projection.shape[0]
