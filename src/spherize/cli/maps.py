"""Commands that make maps and draw them."""

import math
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spherize.cli.options import Coverage, Order, Overwrite, Up, output_stems
from spherize.cli.output import say, successes
from spherize.console import note, on_all_cores, printable
from spherize.errors import InputError

GridName = Annotated[
    str, Option(metavar="NAME:SIZE", help="The grid that a mesh is projected on, such as healpix:5.")
]
Channels = Annotated[
    str, Option(metavar="KINDS", help="depth, rays, shading, box or size, or several with commas.")
]
Kind = Annotated[
    Literal["photo", "labels", "values"] | None,
    Option(help="What the file holds; by default, what it looks like."),
]
Source = Annotated[
    str | None,
    Option("--from", metavar="NAME:SIZE", help="The file's grid, where its shape does not tell it."),
]


def project(
    source: Annotated[Path, Argument(metavar="MESH|FOLDER", help="A mesh, or a folder to search.")],
    out: Annotated[Path, Option(metavar="PATH", help="A .npy file for one mesh, or a folder.")],
    grid: GridName = "equirect:256",
    channels: Channels = "depth",
    up: Up = None,
    overwrite: Overwrite = False,
) -> None:
    """Project meshes onto the sphere, as .npy maps."""
    from spherize.grids import parse_grid
    from spherize.io.maps.map import Map
    from spherize.io.maps.map_file import write_map
    from spherize.io.overwrite import OverwriteGuard
    from spherize.io.shapes.mesh_file import read_mesh
    from spherize.meshes import Projection

    projection = Projection.of(parse_grid(grid), channels)
    targets = _targets(source, out)
    guard = OverwriteGuard(targets, overwrite)
    guard.check(*targets.values())

    def write(mesh: Path) -> None:
        map = Map(projection(read_mesh(mesh, up)), projection.grid)
        guard.check(targets[mesh])
        write_map(targets[mesh], map)

    count = len(list(successes(on_all_cores(write, list(targets), "Projecting"))))
    say(f"{count} maps in {out}" if source.is_dir() else targets[source])


def _targets(source: Path, out: Path) -> dict[Path, Path]:
    """Where each mesh's map goes."""
    from spherize.data.files import files_in
    from spherize.io.suffixes import MESH_SUFFIXES

    if not source.is_dir():
        if out.is_dir() or not out.suffix:
            return {source: out / f"{source.stem}.npy"}
        if out.suffix.lower() != ".npy":
            raise InputError(f"{out}: a map is written as .npy; `spherize show` draws a picture")
        return {source: out}
    if out.suffix.lower() == ".npy" or out.is_file():
        raise InputError(f"{out}: the maps of a folder go to a folder, not to one file")
    meshes = files_in(source, MESH_SUFFIXES)
    stems = output_stems([mesh.relative_to(source) for mesh in meshes])
    return {mesh: out / f"{stem}.npy" for mesh, stem in zip(meshes, stems, strict=True)}


def resample(
    file: Annotated[Path, Argument(metavar="FILE", help="A panorama, a mask, a depth map, FITS or .npy.")],
    out: Annotated[Path, Option(metavar="PATH", help="An image, .fits or .npy.")],
    grid: Annotated[
        str,
        Option(
            metavar="NAME:SIZE", help="equirect:512, healpix:7, cubemap:256 or perspective:480x640,yaw=90."
        ),
    ],
    rotate: Annotated[
        tuple[float, float, float],
        Option(metavar="X Y Z", help="Turn the content by degrees about each axis."),
    ] = (0, 0, 0),
    kind: Kind = None,
    missing: Annotated[
        list[float] | None,
        Option(metavar="VALUE", help="A value that stands for none; 0 and 65535 in a depth image."),
    ] = None,
    source: Source = None,
    order: Order = None,
    coverage: Coverage = None,
    overwrite: Overwrite = False,
) -> None:
    """Put a map on another grid."""
    from spherize.grids import parse_grid
    from spherize.io.maps.map import Options
    from spherize.io.maps.map_file import read_as, write_map
    from spherize.io.overwrite import OverwriteGuard
    from spherize.transforms.augmentation import euler

    guard = OverwriteGuard([file], overwrite)
    guard.check(out)
    target, own = parse_grid(grid), parse_grid(source) if source else None
    map = read_as(file, kind, Options(order, coverage, tuple(missing) if missing else None, own, target))
    if kind is None and "labels" in map.kind:
        note(f"{file}: taken for labels, which are not blended; --kind says otherwise")
    if not all(math.isfinite(angle) for angle in rotate):
        raise InputError("--rotate takes three numbers of degrees")
    moved = map.on(target, euler(rotate) if any(rotate) else None)
    guard.check(out)
    write_map(out, moved)
    say(out)


def show(
    file: Annotated[Path, Argument(metavar="FILE", help="Any map, or a mesh to project first.")],
    out: Annotated[Path, Option(metavar="PICTURE.png", help="The picture to write.")],
    globe: Annotated[bool, Option("--globe", help="Draw a globe, and not a flat map.")] = False,
    centre: Annotated[
        tuple[float, float], Option(metavar="LONGITUDE LATITUDE", help="The middle of the globe.")
    ] = (180, 20),
    grid: GridName = "equirect:256",
    channels: Channels = "depth",
    up: Up = None,
    kind: Kind = None,
    source: Source = None,
    order: Order = None,
    coverage: Coverage = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a map or a mesh's projection."""
    from spherize.grids import Equirect, Perspective, parse_grid
    from spherize.io.maps.map import Map, Options
    from spherize.io.maps.map_file import read_as
    from spherize.io.overwrite import OverwriteGuard
    from spherize.io.shapes.mesh_file import read_mesh
    from spherize.io.suffixes import MESH_SUFFIXES, suffix_of
    from spherize.meshes import Projection

    guard = OverwriteGuard([file], overwrite)
    guard.check(out)
    if suffix_of(file) in MESH_SUFFIXES:
        projection = Projection.of(parse_grid(grid), channels)
        map, names = Map(projection(read_mesh(file, up)), projection.grid), projection.names
    else:
        own = parse_grid(source) if source else None
        map = read_as(file, kind, Options(order, coverage, None, own, Equirect(384)))
        names = [name for name, _ in map.columns] or [
            f"channel {index}" for index in range(len(map.values))
        ]
    from spherize.plots.maps import write_picture  # last, so that a bad file does not wait for Matplotlib

    titles = [f"{file.name}: {name}" for name in names] if map.kind == "values" else [file.name]
    view = Perspective(700, 700, yaw=centre[0] - 180, pitch=centre[1]) if globe else None
    guard.check(out)
    write_picture(out, map, [printable(title) for title in titles], view)
    say(out)
