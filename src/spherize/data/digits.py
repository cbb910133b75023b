"""Spherical MNIST: each digit lies on the equator, by stereographic projection, with zero around it."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spherize.data.samples import Samples
from spherize.errors import InputError, naming
from spherize.grids import Grid
from spherize.grids.grid import Floats, Integers, Singles
from spherize.io.idx import read_idx
from spherize.jit import kernel
from spherize.meshes.vectors import dot, point

# The angle from a digit's centre to the middle of its picture's edges.
HALF_ANGLE = math.radians(74)
_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_.](images|labels)[-_.]idx[13][-_.]ubyte(?:\.gz)?", re.I)


@dataclass(frozen=True)
class DigitSamples(Samples):
    split: str
    images: NDArray[np.uint8]
    grid: Grid
    keeps_rotation = True

    def name(self, index: int) -> str:
        return f"{self.split} digit {self.items[index]}"

    def fingerprint(self, index: int) -> int:
        return 2 * int(self.items[index]) + (self.split == "test")

    def maps(self, indices: Integers, poses: Floats) -> Singles:
        return draw_digits(self.images[self.items[indices]], poses, self.grid)


def idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """MNIST's files in `folder`, by split and by "images" or "labels"."""
    with naming(folder):
        named = [(_NAME.fullmatch(path.name), path) for path in sorted(folder.iterdir()) if path.is_file()]
    return {
        ("train" if name[1].lower() == "train" else "test", name[2].lower()): path
        for name, path in named
        if name and not path.name.startswith(".")
    }


def read_digits(folder: Path, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """One split's images and labels."""
    files = idx_files(folder)
    for kind, dimensions in (("images", 3), ("labels", 1)):
        if (split, kind) not in files:
            name = f"{'t10k' if split == 'test' else split}-{kind}-idx{dimensions}-ubyte"
            raise InputError(f"{folder}: lacks {name}, one of MNIST's four files")
    images, labels = read_idx(files[split, "images"], 3), read_idx(files[split, "labels"], 1)
    if len(images) != len(labels):
        raise InputError(f"{files[split, 'labels']}: has {len(labels)} labels for {len(images)} images")
    return images, labels


def draw_digits(images: NDArray[np.uint8], poses: Floats, grid: Grid) -> Singles:
    """Maps (B, 1, *grid.shape), from 0 to 1. Unposed, a digit is upright and centred on −x."""
    maps = np.zeros((len(images), grid.size), np.float32)
    unposes = np.ascontiguousarray(np.linalg.inv(poses), np.float64)
    _draw(np.pad(images, ((0, 0), (1, 1), (1, 1))), unposes, _directions(grid), maps)
    return maps.reshape(len(images), 1, *grid.shape)


@lru_cache(maxsize=2)
def _directions(grid: Grid) -> Floats:
    return grid.unit_vectors().reshape(-1, 3)


@kernel
def _draw(framed: NDArray[np.uint8], unposes: Floats, directions: Floats, maps: Singles) -> None:
    """Read each image bilinearly. It has a frame of zeros, so that no tap needs a test of its own."""
    height, width = framed.shape[1] - 2, framed.shape[2] - 2
    scale = 0.5 / math.tan(HALF_ANGLE / 2)
    for b in range(len(framed)):
        to_x, to_y, to_z = point(unposes[b], 0), point(unposes[b], 1), point(unposes[b], 2)
        for i in range(len(directions)):
            d = point(directions, i)
            x, y, z = dot(to_x, d), dot(to_y, d), dot(to_z, d)
            gap = math.sqrt(x * x + y * y + z * z) - x  # seen from +x, on the plane that touches −x
            zoom = scale / gap
            row, column = (0.5 - z * zoom) * height + 0.5, (0.5 - y * zoom) * width + 0.5
            if gap > 1e-6 and 0 <= row < height + 1 and 0 <= column < width + 1:
                r, c = int(row), int(column)
                down, right = row - r, column - c
                upper = framed[b, r, c] * (1 - right) + framed[b, r, c + 1] * right
                lower = framed[b, r + 1, c] * (1 - right) + framed[b, r + 1, c + 1] * right
                maps[b, i] = (upper * (1 - down) + lower * down) / 255
