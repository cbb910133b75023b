"""From files, meshes and arrays to a network's outputs, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike, fspath
from typing import NamedTuple

import numpy as np
from torch import Tensor

from spherize.console import on_all_cores
from spherize.data.inputs import Input, Inputs
from spherize.errors import InputError
from spherize.grids.grid import Float32Array
from spherize.io.maps.map import Map


class Output(NamedTuple):
    """What the network made of one input."""

    file: str | None
    values: Tensor
    source: Map | None  # the map as it was read, if the reader keeps it


def outputs_of(
    run: Callable[[Float32Array], Tensor], inputs: Input | Iterable[Input], reader: Inputs, batch_size: int
) -> Iterator[Output | InputError]:
    """Read on all cores. An input that cannot be read yields its error, and the others go on."""
    items = reader.listed(inputs)
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size]
        read = list(on_all_cores(reader.read, batch))
        good = [result[0] for result in read if not isinstance(result, InputError)]
        rows = iter(run(np.stack(good)) if good else ())
        for item, result in zip(batch, read, strict=True):
            file = fspath(item) if isinstance(item, str | PathLike) else None
            yield result if isinstance(result, InputError) else Output(file, next(rows), result[1])
