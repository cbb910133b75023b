"""Generated rooms, seen from inside: colour, depth and labels. No two are alike."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from spherize.console import in_threads
from spherize.demo.furniture import FAMILIES, Part, box, joined
from spherize.grids import Equirect
from spherize.grids.grid import Floats
from spherize.io.atomic_write import atomic_write
from spherize.io.maps.map import Map
from spherize.io.maps.map_file import write_map
from spherize.meshes.rasteriser import cast
from spherize.meshes.rays import grid_rays
from spherize.meshes.vectors import normals_of

CLASSES = ("ceiling", "floor", "wall", "door", "window", "table", "sofa", "shelf")


class Thing(NamedTuple):
    label: str
    part: Part


def write_rooms(folder: str | PathLike[str], counts: dict[str, int], height: int, seed: int = 0) -> None:
    """Generate panoramas of rooms to segment, as `<split>/{images,masks,depth}/*` and `classes.txt`.

    Args:
        folder: Where to write them. Files of the same names are replaced.
        counts: How many rooms go in each split.
        height: The height of each photo, mask and depth map. Depth is in millimetres.
        seed: The same seed gives the same rooms.

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     sz.demo.write_rooms(folder, {"train": 1}, 16)
        ...     sz.read_map(f"{folder}/train/images/room_000.jpg")
        Map(photo, 3 channel(s) on equirect:16)
    """
    grid = Equirect(height)
    directions = grid.ring_vectors()
    rooms = [(split, number) for split, count in counts.items() for number in range(count)]

    def write(index: int) -> None:
        colour, depth, labels = _view(np.random.default_rng([seed, index]), grid, directions)
        place, name = Path(folder, rooms[index][0]), f"room_{rooms[index][1]:03}"
        write_map(place / "images" / f"{name}.jpg", Map(colour.reshape(3, *grid.shape), grid, "photo"))
        for side, values, dtype in (("masks", labels, "uint8"), ("depth", 1000 * depth, "uint16")):
            write_map(place / side / f"{name}.png", Map(values.reshape(1, *grid.shape), grid, dtype=dtype))

    in_threads(write, range(len(rooms)))
    with atomic_write(Path(folder, "classes.txt")) as file:
        file.write("".join(f"{name}\n" for name in CLASSES).encode())


def _furnished(random: Generator) -> list[Thing]:
    """A room around the z axis, which nothing stands on."""
    reach, height = random.uniform(1.5, 3.5, 4), random.uniform(2.4, 3.2)
    things = [
        Thing("floor", box(0, 0, 4, 4, -0.1, 0)),
        Thing("ceiling", box(0, 0, 4, 4, height, height + 0.1)),
    ]
    for side, wall in enumerate(reach):  # each wall is built at +y, and then turned
        left, right = -reach[(side + 1) % 4], reach[side - 1]
        own = [Thing("wall", box(0, wall + 0.05, 4, 0.05, 0, height))]
        slots = int((right - left) / 1.5)
        for x in left + (np.arange(slots) + 0.5) * (right - left) / slots:
            kind = random.choice(
                ["door", "window", "table", "sofa", "shelf", "none"], p=[0.14, 0.2, 0.16, 0.16, 0.14, 0.2]
            )
            if kind in ("door", "window"):
                bottom = 0 if kind == "door" else random.uniform(0.7, 1.2)
                own.append(
                    Thing(
                        kind,
                        box(x, wall, random.uniform(0.4, 0.65), 0.03, bottom, random.uniform(1.95, 2.25)),
                    )
                )
            elif kind != "none":
                vertices, faces = joined(FAMILIES[kind](random))
                gap = random.uniform(0, 0.4) if kind == "table" else 0.02
                own.append(
                    Thing(kind, (np.add(vertices, [x, wall - gap - vertices[:, 1].max(), 0]), faces))
                )
        things += [
            Thing(label, (vertices @ _turn(side * np.pi / 2), faces)) for label, (vertices, faces) in own
        ]
    return things


def _view(random: Generator, grid: Equirect, directions: Floats) -> tuple[Floats, Floats, Floats]:
    things, eye, turn = (
        _furnished(random),
        [0, 0, random.uniform(1.3, 1.7)],
        _turn(random.uniform(0, 2 * np.pi)),
    )
    vertices, faces = joined([thing.part for thing in things])
    vertices = (vertices - eye) @ turn
    hits = cast(vertices, faces, grid_rays(grid))
    thing = np.repeat(np.arange(len(things)), [len(thing.part[1]) for thing in things])[hits.near_face]
    labels = np.array([CLASSES.index(thing.label) for thing in things])

    paints = random.uniform(0.25, 0.9, (len(things), 1)) * random.uniform(0.6, 1.1, (len(things), 3))
    paints[labels == CLASSES.index("wall")] = random.uniform(0.55, 0.95, 3)
    paints[labels == CLASSES.index("window")] += random.uniform(0.2, 0.6)
    points = directions * hits.near[:, None]
    waves = random.normal(0, 6, (len(things), 3))[thing]
    grain = 1 + random.uniform(0, 0.12, len(things))[thing] * np.sin(np.einsum("pi,pi->p", points, waves))

    normals = normals_of(vertices[faces])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    to_lamp = random.uniform([-1, -1, 0.3], [1, 1, 0.6]) - points
    distance = np.sqrt(np.einsum("pi,pi->p", to_lamp, to_lamp))
    light = 0.45 + np.abs(np.einsum("pi,pi->p", normals[hits.near_face], to_lamp)) / distance / (
        1 + 0.3 * distance
    )
    return (
        (paints[thing] * (grain * light)[:, None]).T,
        hits.near.astype(np.float64),
        labels[thing].astype(np.float64),
    )


def _turn(angle: float) -> Floats:
    return np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
