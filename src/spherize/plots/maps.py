"""Maps as pictures."""

from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import imsave
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids import Equirect, Healpix
from spherize.grids.views import Perspective
from spherize.io.atomic_write import atomic_write
from spherize.io.maps.map import IGNORED, Map

COLOURS = "magma"
MAX_PANELS = 24
_DPI = 110
_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".webp")


class _Picture(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook displays other figures only once pyplot has chosen its backend."""
        self.savefig(png := BytesIO(), format="png", dpi=_DPI)
        return png.getvalue()


def label_palette(own: dict[int, int] | None = None) -> list[int]:
    """R, G, B for each of 256 labels, with black for the ignored one. `own` has some as 0xRRGGBB."""
    pairs = np.array(colormaps["tab20"](np.arange(20)))
    table = np.concatenate([pairs[::2], pairs[1::2], colormaps["tab20b"](np.arange(20))])[:, :3]
    colours = np.rint(255 * np.resize(table, (256, 3))).astype(np.uint8)
    colours[IGNORED] = 0
    for index, colour in (own or {}).items():
        colours[index] = list(colour.to_bytes(3))
    return colours.ravel().tolist()


def unrolled(map: Map, height: int) -> Map:
    """On an equirect grid of at most that height. Each pixel of a coarse HEALPix map becomes a patch."""
    if isinstance(map.grid, Equirect) and map.grid.height <= height:
        return map
    grid = Equirect(height)
    return map.on(
        grid, mode="nearest" if isinstance(map.grid, Healpix) and map.grid.size < grid.size else None
    )


def panels(map: Map) -> list[NDArray[Any]]:
    """A photo or a mask as one RGBA image, and other values as a plain image for each channel."""
    values = map.values
    if map.kind == "values":
        return list(values)
    if map.kind == "photo":
        colours, there = np.broadcast_to(values[:3], (3, *values.shape[1:])), ~np.isnan(values[0])
    elif map.kind == "labels":
        table = np.reshape(((map.palette or label_palette()) + [0] * 768)[:768], (256, 3)) / 255
        colours, there = table.T[:, values[0].astype(np.uint8)], values[0] != IGNORED
    else:
        colours, there = np.stack([values[0] >> shift & 255 for shift in (16, 8, 0)]) / 255, values[0] >= 0
    return [np.stack([*np.nan_to_num(colours).clip(0, 1), there], axis=-1, dtype=np.float32)]


def first_panel(map: Map) -> NDArray[Any]:
    """A photo, a mask, or a map's first channel, as a small image."""
    first = replace(map, values=map.values[:1]) if map.kind == "values" else map
    return np.ma.masked_invalid(panels(unrolled(first, 128))[0])


def thumbnail(map: Map, limits: tuple[float, float] | None = None) -> bytes:
    png, (low, high) = BytesIO(), limits or (None, None)
    imsave(png, first_panel(map), low, high, COLOURS, "png")
    return png.getvalue()


def draw(map: Map, titles: Sequence[str], globe: Perspective | None = None) -> Figure:
    """Draw each panel with longitude across and latitude up, or as a globe seen from above a view."""
    if len(map.values) > MAX_PANELS:
        raise InputError(
            f"cannot draw {len(map.values)} channels; the limit is {MAX_PANELS}, and they come first"
        )
    images = panels(unrolled(map, 768 if globe else 384))
    columns = min(len(images), 3)
    rows, inches = -(-len(images) // columns), 8 if columns == 1 else 5
    figure = _Picture(
        figsize=(inches * columns, (0.8 if globe else 0.5) * inches * rows), layout="constrained"
    )
    for index, (image, title) in enumerate(zip(images, titles, strict=False)):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set_title(title, parse_math=False)
        if globe:
            drawn = axes.imshow(_on_globe(image, globe), COLOURS)
            axes.set_axis_off()
        else:
            drawn = axes.imshow(np.ma.masked_invalid(image), COLOURS, extent=(0, 360, -90, 90))
            axes.set(xticks=range(0, 361, 90), yticks=range(-90, 91, 45))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x}°")
        if map.kind == "values":
            figure.colorbar(drawn, shrink=0.8)
    return figure


def write_sheet(path: Path, images: Sequence[NDArray[Any]], titles: Sequence[str]) -> None:
    """Small images with their titles, six to a row."""
    columns, rows, (height, width) = min(len(images), 6), -(-len(images) // 6), images[0].shape[:2]
    figure = Figure(figsize=(2.2 * columns, (2.2 * height / width + 0.7) * rows), layout="constrained")
    for index, (image, title) in enumerate(zip(images, titles, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set_title(title, parse_math=False, fontsize=9)
        axes.imshow(image, COLOURS)
        axes.set_axis_off()
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: a picture's name ends in one of {', '.join(_SUFFIXES)}")
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=_DPI)


def _on_globe(image: NDArray[Any], view: Perspective) -> NDArray[Any]:
    down, right = np.mgrid[-1 : 1 : view.height * 1j, -1 : 1 : view.width * 1j]
    toward = 1 - right**2 - down**2
    x, y, z = np.moveaxis(np.stack([right, down, np.sqrt(toward.clip(0))], -1) @ view.frames()[0], -1, 0)
    row, column = (
        np.arccos(z.clip(-1, 1)) / np.pi * len(image),
        np.arctan2(y, x) / (2 * np.pi) * image.shape[1],
    )
    globe = image[row.astype(int).clip(0, len(image) - 1), np.floor(column).astype(int)].astype(np.float32)
    globe[toward < 0] = 0 if image.ndim == 3 else np.nan
    return np.ma.masked_invalid(globe)
