"""Commands that make maps and draw them."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spherize.cli.output import say, successes
from spherize.console import on_all_cores
from spherize.errors import InputError

Up = Annotated[
    Literal["x", "y", "z"] | None, Option(help="The meshes' upward axis; y for glTF and z for the rest.")
]
GridName = Annotated[
    str, Option(metavar="NAME:SIZE", help="The grid that a mesh is projected on, such as healpix:5.")
]
Channels = Annotated[str, Option(metavar="KINDS", help="depth, rays or shading, or several with commas.")]


def meshes_in(folder: Path) -> list[Path]:
    from spherize.data.folders import mesh_files
    from spherize.io import MESH_SUFFIXES

    if not (files := mesh_files(folder)):
        raise InputError(f"{folder}: has no meshes ({', '.join(MESH_SUFFIXES)})")
    return files


def project(
    source: Annotated[Path, Argument(metavar="MESH|FOLDER", help="A mesh, or a folder to search.")],
    out: Annotated[Path, Option(metavar="PATH", help="A .npy file for one mesh, or a folder.")],
    grid: GridName = "equirect:256",
    channels: Channels = "depth",
    up: Up = None,
) -> None:
    """Project meshes onto the sphere, as .npy maps."""
    from spherize.grids import parse_grid
    from spherize.io import read_mesh
    from spherize.io.npy import write_map
    from spherize.meshes import Projection

    projection = Projection.of(parse_grid(grid), channels)
    targets = _targets(source, out)

    def write(mesh: Path) -> None:
        write_map(targets[mesh], projection(read_mesh(mesh, up)), projection.grid)

    count = len(list(successes(on_all_cores(write, list(targets), "Projecting"))))
    say(f"{count} maps in {out}" if source.is_dir() else targets[source])


def _targets(source: Path, out: Path) -> dict[Path, Path]:
    """Where each mesh's map goes. Meshes that differ only in their suffix keep it."""
    if not source.is_dir():
        if out.is_dir() or not out.suffix:
            return {source: out / f"{source.stem}.npy"}
        if out.suffix.lower() != ".npy":
            raise InputError(f"{out}: a map is written as .npy; `spherize show` draws a picture")
        return {source: out}
    if out.suffix.lower() == ".npy" or out.is_file():
        raise InputError(f"{out}: the maps of a folder go to a folder, not to one file")
    targets = {mesh: out / mesh.relative_to(source).with_suffix(".npy") for mesh in meshes_in(source)}
    uses = Counter(str(target).lower() for target in targets.values())
    return {
        mesh: target if uses[str(target).lower()] == 1 else target.with_name(f"{mesh.name}.npy")
        for mesh, target in targets.items()
    }


def show(
    file: Annotated[Path, Argument(metavar="FILE", help="A .npy map, or a mesh to project first.")],
    out: Annotated[Path, Option(metavar="PICTURE.png", help="The picture to write.")],
    grid: GridName = "equirect:256",
    channels: Channels = "depth",
    up: Up = None,
    order: Annotated[
        Literal["nested", "ring"] | None,
        Option(case_sensitive=False, help="For a HEALPix array that `project` did not write."),
    ] = None,
) -> None:
    """Draw a map or a mesh's projection."""
    from spherize.grids import parse_grid
    from spherize.io import read_mesh
    from spherize.io.npy import read_map
    from spherize.io.picture import write_picture
    from spherize.meshes import Projection

    if file.suffix.lower() == ".npy":
        values, on = read_map(file, order)
        names = [f"channel {index}" for index in range(len(values))]
    else:
        projection = Projection.of(parse_grid(grid), channels)
        values, on, names = projection(read_mesh(file, up)), projection.grid, projection.names
    write_picture(out, values, on, [f"{file.name}: {name}" for name in names])
    say(out)
