"""Commands that make maps and draw them."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from spherize.cli.options import Coverage, Order, Overwrite, Up, given
from spherize.cli.output import say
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
    from spherize.data.map_files import project_files

    paths = project_files(source, out, grid, channels, up=up, overwrite=overwrite)
    say(f"{len(paths)} maps in {out}" if source.is_dir() else paths[0])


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
    from spherize.data.map_files import resample_file

    reading = given(kind=kind, source=source, order=order, coverage=coverage, missing=missing or None)
    say(resample_file(file, out, grid, _rotation(rotate), **reading, overwrite=overwrite))


def _rotation(degrees: tuple[float, float, float]) -> Any:
    if not all(math.isfinite(angle) for angle in degrees):
        raise InputError("--rotate takes three numbers of degrees")
    if not any(degrees):
        return None
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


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
    from spherize.plots.show import show

    drawing = given(grid=grid, channels=channels, up=up, globe=globe, centre=centre)
    reading = given(kind=kind, source=source, order=order, coverage=coverage)
    show(file, out, **drawing, **reading, overwrite=overwrite)
    say(out)
