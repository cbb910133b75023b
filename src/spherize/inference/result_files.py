"""The files that `predict` writes for a model that gives maps."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spherize.data.inputs import Input, Inputs
from spherize.errors import InputError
from spherize.grids import Equirect
from spherize.inference.model import TrainedModel
from spherize.inference.reading import listed_files
from spherize.inference.results import guard_of
from spherize.io.maps.map import Map
from spherize.io.maps.map_file import write_map
from spherize.io.maps.panoramas import read_pixels
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, output_stems, suffix_of
from spherize.plots.maps import label_palette, panels, unrolled

OVERLAY_HEIGHT = 1024


def write_predictions(
    model: TrainedModel,
    inputs: Input | Iterable[Input],
    out: Path,
    overwrite: bool,
    options: dict[str, Any],
) -> Iterator[dict[str, Any] | InputError]:
    """Write each file's map at its own size, under its name. Yields the paths by what they hold."""
    reader = Inputs(model.recipe.reading(), keeps_source=False)
    files = listed_files(inputs, reader, "only a file has a name to write under; leave `out` out")
    stems = _stems(files) if files else {}
    guard = guard_of(model, files, overwrite)
    outputs = {file: _paths(model, file, out / stem) for file, stem in stems.items()}
    guard.check(*(path for paths in outputs.values() for path in paths.values()))
    predictions = model.predict_each(list(outputs), **options)
    for (file, paths), prediction in zip(outputs.items(), predictions, strict=True):
        if isinstance(prediction, InputError):
            yield prediction
            continue
        try:
            guard.check(*paths.values())
            _write(file, prediction, paths)
        except InputError as error:
            yield error
        else:
            yield {"file": str(file)} | {name: str(path) for name, path in paths.items()}


def _stems(paths: Iterable[Path]) -> dict[Path, Path]:
    """The name of each file's result, once however often it is given. Several folders are kept apart."""
    files = {_absolute(path): path for path in paths}
    common = os.path.commonpath([path.parent for path in files])
    stems = output_stems([path.relative_to(common) for path in files])
    return dict(zip(files.values(), stems, strict=True))


def _absolute(path: Path) -> Path:
    """Links keep their names, unless a `..` follows, which leads to the parent of a link's target."""
    return Path(os.path.realpath(path.parent), path.name) if ".." in path.parts else path.absolute()


def _paths(model: TrainedModel, file: Path, stem: Path) -> dict[str, Path]:
    """In a format that keeps the values."""
    is_mask, suffix = model.recipe.task == "segmentation", ".npy"
    if suffix_of(file) in FITS_SUFFIXES:
        suffix = ".fits"
    elif suffix_of(file) in IMAGE_SUFFIXES and (is_mask or len(model.classes) == 1):
        suffix = ".png" if is_mask else ".tiff"
    path = Path(f"{stem}{suffix}")
    return {"mask": path, "overlay": Path(f"{stem}.overlay.jpg")} if is_mask else {"values": path}


def _write(file: Path, prediction: dict[str, Any], paths: dict[str, Path]) -> None:
    map: Map = prediction["map"]
    if "values" in paths:
        write_map(paths["values"], map)
    else:
        write_map(paths["mask"], replace(map, palette=label_palette()))
        write_map(paths["overlay"], _overlay(file, prediction["source"], map))


def _overlay(file: Path, source: Map, mask: Map) -> Map:
    """The labels' colours over the photo's own pixels, or over a map's first channel in grey."""
    if mask.image_size:
        height, width = mask.image_size
        scale = min(OVERLAY_HEIGHT / height, 1)
        grid = Equirect(round(scale * height), max(round(scale * width), 1))
        mask, under = replace(mask, grid=Equirect(height, width)), read_pixels(file, grid)
    else:
        grid = Equirect(OVERLAY_HEIGHT // 2)
        first = unrolled(replace(source, values=source.values[:1]), grid.height).on(grid).values
        under = (first - np.nanmin(first)) / ((np.nanmax(first) - np.nanmin(first)) or 1)
    colours = panels(mask.on(grid))[0].transpose(2, 0, 1)[:3]
    return Map((under[:3] + colours) / 2, grid, "photo")
