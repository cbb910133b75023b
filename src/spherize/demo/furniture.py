"""Generated meshes of household things, for the demo. No two share their proportions or their parts."""

from collections.abc import Callable
from itertools import product
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from spherize.grids.grid import Floats, Integers
from spherize.io.atomic_write import atomic_write
from spherize.io.shapes.off import format_off

Part = tuple[Floats, Integers]


def _tube(rings: Floats) -> Part:
    """The surface through closed rings of points (rings, points, 3)."""
    index = np.arange(rings.size // 3).reshape(rings.shape[:2])
    here, beside = index, np.roll(index, -1, axis=1)
    quads = np.stack([here[:-1], beside[:-1], beside[1:], here[1:]], axis=-1).reshape(-1, 4)
    return rings.reshape(-1, 3), quads[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3)


def _lathe(radii: ArrayLike, heights: ArrayLike, sides: int = 24) -> Part:
    radius, height = np.array(radii, float)[:, None], np.array(heights, float)[:, None]
    angle = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return _tube(np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), -1))


def box(x: float, y: float, half_x: float, half_y: float, bottom: float, top: float) -> Part:
    vertices, faces = _lathe([0, 2**0.5, 2**0.5, 0], [bottom, bottom, top, top], sides=4)
    return vertices * [half_x, half_y, 1] + [x, y, 0], faces


def _legs(random: Generator, half_x: float, half_y: float, height: float) -> list[Part]:
    thick, style = random.uniform(0.015, 0.05), random.random()
    if style < 0.25:
        foot = random.uniform(0.5, 0.9) * min(half_x, half_y)
        return [_lathe([0, foot, thick, thick], [0, 0, 0.06, height])]
    if style < 0.45:
        return [box(side * (half_x - thick), 0, thick, half_y, 0, height) for side in (-1, 1)]
    corners = product((thick - half_x, half_x - thick), (thick - half_y, half_y - thick))
    return [box(x, y, thick, thick, 0, height) for x, y in corners]


def _table(random: Generator) -> list[Part]:
    x, y, height, thick = random.uniform([0.4, 0.3, 0.4, 0.02], [1.0, 0.6, 0.9, 0.08])
    if random.random() < 0.3:
        top = _lathe([0, x, x, 0], [height, height, height + thick, height + thick])
        return [top, *_legs(random, 0.65 * x, 0.65 * x, height)]
    return [box(0, 0, x, y, height, height + thick), *_legs(random, x, y, height)]


def _seat(random: Generator, x: float, height: float, thick: float, arms: float) -> list[Part]:
    y, back, arm = random.uniform([0.2, 0.25, 0.12], [0.35, 0.65, 0.25])
    top = height + thick
    parts = [box(0, 0, x, y, height, top), *_legs(random, x, y, height)]
    if slats := int(random.choice([0, 0, 3, 5])):
        parts += [box(at, y, 0.025, 0.015, top, top + back) for at in np.linspace(-x, x, slats) * 0.9]
    parts.append(box(0, y, x, thick / 3, top + 0.8 * back * bool(slats), top + back))
    if random.random() < arms:
        parts += [box(side * x, 0, thick / 3, y, top, top + arm) for side in (-1, 1)]
    return parts


def _chair(random: Generator) -> list[Part]:
    x, height, thick = random.uniform([0.2, 0.25, 0.03], [0.4, 0.55, 0.15])
    return _seat(random, x, height, thick, arms=0.4)


def _sofa(random: Generator) -> list[Part]:
    x, height, thick = random.uniform([0.42, 0.04, 0.1], [1.1, 0.28, 0.3])
    return _seat(random, x, height, thick, arms=0.8)


def _shelf(random: Generator) -> list[Part]:
    x, y, height = random.uniform([0.25, 0.1, 0.6], [0.8, 0.25, 2.0])
    parts = [box(0, 0, x, y, z, z + 0.025) for z in np.linspace(0, height, random.integers(3, 8))]
    parts += [box(side * x, 0, 0.015, y, 0, height) for side in (-1, 1)]
    return parts + [box(0, y, x, 0.01, 0, height)] * bool(random.random() < 0.6)


def _vase(random: Generator) -> list[Part]:
    along = np.linspace(0, 1, 16)
    radius, bulge, waves, shift = random.uniform([0.15, 0.1, 3, -1], [0.4, 0.6, 9, 1])
    radii = radius * (1 + bulge * np.sin(waves * along + shift))
    return [_lathe(np.append(0, radii), np.append(0, along), int(random.choice([6, 8, 24, 24])))]


def _mug(random: Generator) -> list[Part]:
    base, flare, loop, thick = random.uniform([0.28, 0.95, 0.18, 0.03], [0.6, 1.35, 0.36, 0.07])
    cup = _lathe([0, base, base * flare, base * flare - 0.04, base - 0.04, 0], [0, 0, 1, 1, 0.05, 0.05])
    bend, around = np.meshgrid(np.linspace(-1.7, 1.7, 12), np.arange(8) * np.pi / 4, indexing="ij")
    reach, wall = loop + thick * np.cos(around), base * (1 + flare) / 2
    handle = np.stack([wall + reach * np.cos(bend), thick * np.sin(around), 0.5 + reach * np.sin(bend)], -1)
    return [cup, _tube(handle)]


def _lamp(random: Generator) -> list[Part]:
    foot, stem, rim, taper, drop = random.uniform([0.1, 0.01, 0.15, 0.2, 0.2], [0.3, 0.08, 0.45, 1.0, 0.5])
    sides = int(random.choice([4, 6, 24, 24]))
    return [
        _lathe([0, foot, stem, stem], [0, 0, 0.06, 0.9]),
        _lathe([rim, rim * taper], [1 - drop, 1], sides),
    ]


FAMILIES: dict[str, Callable[[Generator], list[Part]]] = {
    "chair": _chair,
    "lamp": _lamp,
    "mug": _mug,
    "shelf": _shelf,
    "sofa": _sofa,
    "table": _table,
    "vase": _vase,
}


def joined(parts: list[Part]) -> Part:
    points, triangles = zip(*parts, strict=True)
    firsts = np.cumsum([0, *map(len, points[:-1])])
    faces = [part + first for part, first in zip(triangles, firsts, strict=True)]
    return np.concatenate(points), np.concatenate(faces)


def write_furniture(folder: str | PathLike[str], counts: dict[str, int], seed: int = 0) -> None:
    """Generate meshes of furniture to classify, each facing its own way, as `<family>/<split>/*.off`.

    Args:
        folder: Where to write them. Files of the same names are replaced.
        counts: How many meshes of each family go in each split.
        seed: The same seed gives the same meshes.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     sz.demo.write_furniture(folder, {"train": 1})
        ...     sz.project(f"{folder}/chair/train/chair_train_000.off", sz.Equirect(8)).shape
        torch.Size([1, 8, 16])
    """
    random = np.random.default_rng(seed)
    for (family, build), (split, count) in product(FAMILIES.items(), counts.items()):
        for number in range(count):
            vertices, faces = joined(build(random))
            angle = random.uniform(0, 2 * np.pi)
            turn = [[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]]
            with atomic_write(Path(folder, family, split, f"{family}_{split}_{number:03}.off")) as file:
                file.write(format_off(vertices @ turn, faces))
