"""From files, meshes and arrays to a network's outputs, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike, fspath
from os.path import isdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from spherize.console import on_all_cores
from spherize.data.files import files_in
from spherize.data.inputs import Input, Inputs
from spherize.data.readers import reads_maps
from spherize.errors import InputError
from spherize.grids.grid import Float32Array
from spherize.io.maps.map import Map
from spherize.io.suffixes import MAP_SUFFIXES, MESH_SUFFIXES


class Output(NamedTuple):
    """What the network made of one input."""

    file: str | None
    values: Tensor
    source: Map | None  # the map as it was read, if the reader keeps it


def listed(inputs: Input | Iterable[Input], reader: Inputs) -> list[Input]:
    """Each input. A folder stands for the files in it that are of the kind that the model reads."""
    suffixes = MAP_SUFFIXES if reads_maps(reader.reading.channels) else MESH_SUFFIXES
    items: list[Input] = []
    for item in reader.listed(inputs):
        if isinstance(item, str | PathLike) and isdir(item):  # noqa: PTH112 (it takes any text)
            items += files_in(Path(item), suffixes)
        else:
            items.append(item)
    return items


def listed_files(inputs: Input | Iterable[Input], reader: Inputs, why: str) -> list[Path]:
    """As `listed`, where only files will do."""
    files = []
    for item in listed(inputs, reader):
        if not isinstance(item, str | PathLike):
            raise InputError(f"got an input of the type {type(item).__name__}, and {why}")
        files.append(Path(item))
    return files


def outputs_of(
    run: Callable[[Float32Array], Tensor], inputs: Input | Iterable[Input], reader: Inputs, batch_size: int
) -> Iterator[Output | InputError]:
    """Read on all cores. An input that cannot be read yields its error, and the others go on."""
    items = listed(inputs, reader)
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size]
        read = list(on_all_cores(reader.read, batch))
        good = [result[0] for result in read if not isinstance(result, InputError)]
        rows = iter(run(np.stack(good)) if good else ())
        for item, result in zip(batch, read, strict=True):
            file = fspath(item) if isinstance(item, str | PathLike) else None
            yield result if isinstance(result, InputError) else Output(file, next(rows), result[1])
