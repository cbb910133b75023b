"""A picture of any map or mesh."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spherize.console import printable
from spherize.errors import InputError
from spherize.grids import Equirect, Grid, Perspective, as_grid
from spherize.io.maps.arrays import as_map, looks_like_photo, unwrapped
from spherize.io.maps.map import Kind, Map, Options
from spherize.io.maps.map_file import read_as
from spherize.io.overwrite import OverwriteGuard
from spherize.io.shapes.mesh_file import mesh_from
from spherize.io.suffixes import MESH_SUFFIXES, suffix_of
from spherize.meshes import Projection, is_mesh

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def show(
    item: Any,
    out: str | PathLike[str] | None = None,
    *,
    grid: Grid | str | None = None,
    globe: bool = False,
    centre: tuple[float, float] = (180, 20),
    channels: str | Sequence[str] = "depth",
    up: str | None = None,
    kind: Kind | None = None,
    source: Grid | str | None = None,
    order: str | None = None,
    coverage: str | None = None,
    overwrite: bool = False,
) -> "Figure":
    """Draw a map, or a mesh's projection, with longitude across and latitude up or as a globe.

    A photo or a mask is one panel, and other values have a panel for each channel, up to 24.

    Args:
        item: A `Map`, a prediction that holds one, a tensor or an array (C, *grid.shape), a mesh as
            `project` takes it, or the path of a map or a mesh.
        out: A picture to write, whose name ends in .png, .jpg, .webp, .svg or .pdf.
        grid: The grid that a mesh is projected on, which is `Equirect(256)` by default; or the grid of a
            tensor or an array, where its shape does not tell it.
        globe: Whether to draw a globe, and not a flat map.
        centre: The longitude and latitude of the globe's middle, in degrees.
        channels: The kinds of channel that a mesh is projected to, as in `project`.
        up: A mesh's upward axis, as in `project`.
        kind: "photo", "labels" or "values". By default it is what the map looks like.
        source: A file's grid, as in `read_map`.
        order: The order of a bare HEALPix file, as in `read_map`.
        coverage: The degrees of a partial panorama, as in `read_map`.
        overwrite: Whether to replace `out` if it exists. The input is never replaced.

    Returns:
        A Matplotlib figure. A notebook displays it, and no window is opened.

    Examples:
        >>> import spherize as sz
        >>> heights = sz.Equirect(16).directions()[..., 2]
        >>> sz.show(heights).axes[0].get_title()
        'channel 0'
    """
    if not isinstance(out, str | PathLike | None):
        raise InputError(f"`out` is the path of a picture, not {out!r}; a grid is given as grid=")
    file = Path(item) if isinstance(item, str | PathLike) else None
    guard, outputs = OverwriteGuard([file] if file else [], overwrite), [Path(out)] if out else []
    guard.check(*outputs)
    names: list[str] = []
    if is_mesh(item) or (file and suffix_of(file) in MESH_SUFFIXES):
        projection = Projection.of(as_grid(grid or Equirect(256)), channels)
        map, names = Map(projection(mesh_from(item, up)), projection.grid), projection.names
    elif file:
        own = as_grid(source) if source else None
        map = read_as(file, kind, Options(order, coverage, None, own, Equirect(384)))
    else:
        map = as_map(item, grid or source, kind)
        is_bare = kind is None and not isinstance(unwrapped(item), Map)
        if is_bare and len(map.values) == 3 and looks_like_photo(map.values):
            map = replace(map, kind="photo")
    names = names or [name for name, _ in map.columns] or [f"channel {i}" for i in range(len(map.values))]
    if map.kind != "values":
        names = [file.name if file else ""]
    elif file:
        names = [f"{file.name}: {name}" for name in names]

    from spherize.plots.maps import draw, save  # last, so that a bad file does not wait for Matplotlib

    view = Perspective(700, 700, yaw=centre[0] - 180, pitch=centre[1]) if globe else None
    figure = draw(map, [printable(name) for name in names], view)
    for path in outputs:
        guard.check(path)
        save(figure, path)
    return figure
