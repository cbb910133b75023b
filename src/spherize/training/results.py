"""The files that `predict` writes for a model that gives maps."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spherize.errors import InputError, naming
from spherize.grids import Equirect
from spherize.io.map_file import read_as, write_map
from spherize.io.maps import Map, Options
from spherize.io.picture import label_palette, panels, unrolled
from spherize.io.suffixes import FITS_SUFFIXES, suffix_of

OVERLAY_HEIGHT = 1024
LEDGER = ".predictions"


class Results:
    """A folder of predictions. It lists what it wrote, and replaces nothing else."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.ledger = folder, folder / LEDGER
        with naming(folder):
            self.written = set(self.ledger.read_text().splitlines() if self.ledger.exists() else ())

    def write(self, stem: Path, prediction: dict[str, Any]) -> dict[str, Any]:
        """At the input's size, in a format that keeps the values. Returns the paths by what they hold."""
        map: Map = prediction["map"]
        file, is_mask = Path(prediction["file"]), map.kind == "labels"
        if suffix_of(file) in FITS_SUFFIXES:
            suffix = ".fits"
        else:
            suffix = (
                ".npy" if map.image_size is None or len(map.values) > 1 else ".png" if is_mask else ".tiff"
            )
        if not is_mask:
            return {"file": str(file), "values": self._write(f"{stem}{suffix}", map, file)}
        mask = self._write(f"{stem}{suffix}", replace(map, palette=label_palette()), file)
        overlay = _overlay(file, prediction["source"], map)
        return {
            "file": str(file),
            "mask": mask,
            "overlay": self._write(f"{stem}.overlay.jpg", overlay, file),
        }

    def _write(self, name: str, map: Map, source: Path) -> str:
        path = self.folder / name
        if path.exists() and (path.samefile(source) or self._entry(path) not in self.written):
            raise InputError(f"{path}: already exists, and is no earlier prediction; choose another --out")
        write_map(path, map)
        with naming(self.ledger), self.ledger.open("a") as ledger:
            print(self._entry(path), file=ledger)
        return str(path)

    def _entry(self, path: Path) -> str:
        """With its time, so that a prediction that was edited by hand counts as the user's."""
        return ascii((path.relative_to(self.folder).as_posix(), path.stat().st_mtime_ns))


def _overlay(file: Path, source: Map, mask: Map) -> Map:
    """The labels' colours over the photo, or over a map's first channel in grey."""
    grid = Equirect(min(OVERLAY_HEIGHT, mask.grid.shape[0]) if mask.image_size else OVERLAY_HEIGHT // 2)
    if mask.image_size:
        placed, own = source.coverage.placed(mask.values, 255)
        degrees = f"{360 * source.coverage.width:f}x{180 * source.coverage.height:f}"
        mask, under = (
            replace(mask, values=placed, grid=own),
            read_as(file, "photo", Options(None, degrees, needed=grid)).on(grid).values,
        )
    else:
        first = unrolled(replace(source, values=source.values[:1]), grid.height).on(grid).values
        under = (first - np.nanmin(first)) / ((np.nanmax(first) - np.nanmin(first)) or 1)
    colours = panels(mask.on(grid))[0].transpose(2, 0, 1)[:3]
    return Map((under[:3] + colours) / 2, grid, "photo")
