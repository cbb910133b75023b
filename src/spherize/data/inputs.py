"""What `predict` and `embed` take: paths, meshes and arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from spherize.data.digits import draw_digits
from spherize.data.layouts.pairs import depth_beside
from spherize.data.readers import (
    DIGIT,
    RGB,
    RGBD,
    Item,
    Maps,
    Meshes,
    PreprocessConfig,
    channel_count,
    reads_maps,
)
from spherize.errors import InputError, naming
from spherize.grids import Healpix
from spherize.grids.grid import Float32Array
from spherize.io.maps.map import Map, as_floats
from spherize.io.maps.map_file import as_kind
from spherize.io.maps.npy import array_as_map, read_npy
from spherize.io.shapes.mesh_file import read_mesh
from spherize.io.suffixes import MESH_SUFFIXES, suffix_of
from spherize.meshes import Mesh, as_mesh, is_mesh
from spherize.plots.preview import preview

if TYPE_CHECKING:
    from trimesh import Trimesh

Input: TypeAlias = Union[str, PathLike[str], Mesh, "Trimesh", Map, NDArray[Any], Tensor]


def item_at(path: Path, reading: PreprocessConfig) -> Item:
    return Item(path, None, depth_beside(path) if reading.channels == RGBD else None)


@dataclass(frozen=True)
class Inputs:
    reading: PreprocessConfig
    keeps_source: bool
    array_order: str | None = "nested"  # of HEALPix arrays in memory; without one, they are refused

    @property
    def shape(self) -> tuple[int, ...]:
        return channel_count(self.reading), *self.reading.grid.shape

    def listed(self, inputs: Input | Iterable[Input]) -> list[Input]:
        if isinstance(inputs, np.ndarray | Tensor):
            is_batch = inputs.shape[1:] == self.shape or inputs.ndim == 4
            return (
                list(inputs) if is_batch or (inputs.ndim == 3 and self._is_digit(inputs[0])) else [inputs]
            )
        if isinstance(inputs, Iterable) and not (isinstance(inputs, str | Map) or is_mesh(inputs)):
            return list(inputs)
        return [inputs]

    def read(self, item: Input) -> tuple[Float32Array, Map | None]:
        """The network's input, and the map that it was made from."""
        if isinstance(item, Tensor):
            item = item.detach().cpu().to(torch.float32 if item.is_floating_point() else item.dtype).numpy()
        if is_mesh(item):
            item = as_mesh(item)
        if not isinstance(item, str | PathLike | Mesh | Map | np.ndarray):
            raise InputError(f"expected a path, a Mesh or an array, got {type(item).__name__}")
        if not reads_maps(self.reading.channels):
            return self._projection(item), None
        values, source = self._resampled(item)
        return values, source if self.keeps_source else None

    def likeness(self, path: Path) -> NDArray[Any]:
        """A small image by which a person knows the file."""
        from spherize.plots.maps import first_panel

        if suffix_of(path) in MESH_SUFFIXES:
            return preview(read_mesh(path, self.reading.up))[..., None].repeat(3, axis=2)
        is_photo = self.reading.channels in (RGB, RGBD)
        return first_panel(Map(self.read(path)[0], self.reading.grid, "photo" if is_photo else "values"))

    def _resampled(self, item: Any) -> tuple[Float32Array, Map]:
        reader = Maps(self.reading)
        if isinstance(item, str | PathLike):
            return reader.framed(item_at(Path(item), self.reading))
        if isinstance(item, Mesh):
            raise InputError(f"{item.name}: is a mesh, and this model reads maps")
        with naming("an array"):
            if isinstance(item, np.ndarray):
                missing = reader.options.missing if reader.kind == "values" else ()
                item = array_as_map(item, reader.options._replace(order=self.array_order, missing=missing))
            elif item.values.dtype.kind == "f":
                item = replace(item, values=as_floats(item.values))
            else:
                item = replace(item, kind="values", dtype=item.values.dtype.name)
            item = as_kind(item, reader.kind)
            return reader.on_grid(item, self.shape[0]), item

    def _projection(self, item: Any) -> Float32Array:
        name, channels, grid = "an array", self.reading.channels, self.reading.grid
        if isinstance(item, str | PathLike):
            name = str(item)
            is_map = name.lower().endswith(".npy")
            item = (
                read_npy(Path(item), self.reading.options._replace(missing=()))
                if is_map
                else read_mesh(item, self.reading.up)
            )
        if isinstance(item, Mesh):
            if channels == DIGIT:
                raise InputError(f"{item.name}: is a mesh, and this model was trained on digits")
            return Meshes(self.reading).map_of(item)
        if self.reading.align == "axes":
            raise InputError(f"{name}: is a map, and this model aligns each mesh first; give it the mesh")
        values = item.values if isinstance(item, Map) else item
        if self._is_digit(values):
            return draw_digits(values[None], np.eye(3)[None], grid)[0]
        if self.shape not in (values.shape, (1, *values.shape)):
            raise InputError(
                f"{name}: has the shape {values.shape}, and this model reads {self.shape}: "
                f"the channels {channels} on the grid {grid}"
            )
        if not np.isfinite(values).all():
            raise InputError(f"{name}: has NaN or infinite values, which no projection gives")
        if isinstance(grid, Healpix) and isinstance(item, np.ndarray) and self.array_order == "ring":
            values = grid.to_nested(values)
        return values.astype(np.float32).reshape(self.shape)

    def _is_digit(self, values: Any) -> bool:
        return (
            self.reading.channels == DIGIT and values.ndim == 2 and values.dtype in (np.uint8, torch.uint8)
        )
