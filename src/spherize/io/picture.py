"""Maps as pictures."""

from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from spherize.errors import InputError
from spherize.grids import Equirect, Grid
from spherize.grids.grid import Integers, Singles
from spherize.io.whole import writing

COLOURS = "magma"
MAX_PANELS = 24
_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".webp")


def unrolled(values: Singles, grid: Grid, height: int) -> Singles:
    """Any map (C, *grid.shape) as an equirect image. Each pixel of another grid becomes a patch."""
    return values if isinstance(grid, Equirect) else values[:, _nearest_pixels(grid, height)]


@lru_cache(maxsize=2)
def _nearest_pixels(grid: Grid, height: int) -> Integers:
    from scipy.spatial import KDTree

    return KDTree(grid.unit_vectors(), balanced_tree=False).query(Equirect(height).unit_vectors())[1]


def thumbnail(values: Singles, grid: Grid) -> bytes:
    """A map's first channel as a PNG."""
    png = BytesIO()
    imsave(png, unrolled(values[:1], grid, 128)[0], cmap=COLOURS, format="png")
    return png.getvalue()


def write_picture(path: Path, values: Singles, grid: Grid, titles: Sequence[str]) -> None:
    """Draw each channel in a panel, with longitude across and latitude up."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a picture's name ends in one of {', '.join(_SUFFIXES)}")
    if len(values) > MAX_PANELS:
        raise InputError(
            f"cannot draw {len(values)} channels; the limit is {MAX_PANELS}, and they come first in a map"
        )
    columns = min(len(values), 3)
    rows, inches = -(-len(values) // columns), 8 if columns == 1 else 5
    figure = Figure(figsize=(inches * columns, 0.5 * inches * rows), layout="constrained")
    for index, (image, title) in enumerate(zip(unrolled(values, grid, 384), titles, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1)
        drawn = axes.imshow(np.ma.masked_invalid(image), COLOURS, extent=(0, 360, -90, 90))
        axes.set_title(title, parse_math=False)
        axes.set(xticks=range(0, 361, 90), yticks=range(-90, 91, 45))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x}°")
        figure.colorbar(drawn, shrink=0.8)
    with writing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
