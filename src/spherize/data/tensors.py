"""One split whose samples come from Python; and the simplest kind, a pair of tensors or arrays."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from spherize.data.dataset import Dataset, Prepared, default_grid
from spherize.data.forms import Array, Form, as_array
from spherize.data.readers import FIELDS, RGB, PreprocessConfig
from spherize.data.samples import Samples, Source
from spherize.errors import InputError, naming
from spherize.grids import Equirect, Grid, Healpix, RingGrid
from spherize.grids.grid import Floats, Integers
from spherize.io.maps.map import IGNORED
from spherize.transforms.moving import move_batch

Pair = tuple[Array, Array]
PROBED = 8  # samples that opening looks at
_SCANNED_VALUES = 2**22  # at a time
# Those of fields keep the maps' grid, and assume least about their values.
_RECIPES = {
    "classification": "fields",
    "segmentation": "field-masks",
    "regression": "field-numbers",
    "map regression": "field-targets",
}


class Survey(NamedTuple):
    """What one pass over a split finds."""

    outputs: list[str]
    fingerprints: Integers
    targets: Array | None  # unless they are maps
    digest: str


class InMemory(Dataset):
    """A subclass gives the samples. `folder` is only what messages call them."""

    def __init__(
        self, name: str, split: str, probes: Sequence[Pair], grid: Grid | None, usual_grid: Grid | None
    ) -> None:
        self.folder, self.split_names = Path(name), [split]
        self.classes: list[str] | None = None
        with naming(name):
            self.form = Form.of(*probes[0], grid, usual_grid)
        self.task = self.form.task
        is_photo = (
            isinstance(self.form.grid, Equirect)
            and self.form.channels == 3
            and all(map.dtype == np.uint8 or _is_colour(map) for map, _ in probes)
        )
        self.channels = RGB if is_photo else f"{FIELDS}:{self.form.channels}"

    @property
    def default_recipe(self) -> str:
        return _RECIPES[self.task]

    def defaults(self) -> dict[str, Any]:
        grid = self.form.grid
        is_usable = isinstance(grid, Healpix) or (isinstance(grid, Equirect) and not grid.poles)
        return {
            "channels": self.channels,
            "grid": str(grid if is_usable else default_grid(grid)),
        }

    def prepare(
        self,
        splits: Sequence[str],
        reading: PreprocessConfig,
        outputs: list[str] | None = None,
        skip_bad: bool = False,
    ) -> Prepared:
        with naming(self.folder):
            if outputs and self.classes and outputs != self.classes:
                raise InputError(f"has other classes than the model's, {', '.join(outputs)}")
            survey = self._survey(reading, outputs or self.classes)
        samples = {self.split_names[0]: self.samples(reading, survey)}
        return Prepared(samples, survey.outputs, self.digest(survey), (), reading.options.order == "ring")

    @abstractmethod
    def chunks(self) -> Iterable[Pair]:
        """Every sample once, as batches of maps and targets."""

    @abstractmethod
    def samples(self, reading: PreprocessConfig, survey: Survey) -> Samples: ...

    def digest(self, survey: Survey) -> str:
        return survey.digest

    def _survey(self, reading: PreprocessConfig, outputs: list[str] | None) -> Survey:
        form, digest, kept, labels = self.form, hashlib.sha256(), list[Array](), set[int]()
        fingerprints: list[int] = []
        present: Array = np.zeros(1, bool)
        for number, (maps, given) in enumerate(self.chunks()):
            if number == 0:
                form.maps(maps[:1], reading)
                form.check_photos(maps[:PROBED], reading)
            targets = form.targets(given, reading, len(outputs) if outputs else None)
            fingerprints += map(fingerprint_of, maps)
            digest.update(np.ascontiguousarray(targets).data)
            if form.task == "segmentation":
                labels.update(np.flatnonzero(np.bincount(targets.ravel())[:IGNORED]).tolist())
            elif form.task == "map regression":
                present = present | ~np.isnan(targets).swapaxes(0, 1).reshape(targets.shape[1], -1).all(
                    axis=1
                )
            else:
                kept.append(targets)
        if not (labels if form.task == "segmentation" else kept or np.all(present)):
            raise InputError("has nothing to learn or score, since every pixel of a target is missing")
        if form.task == "classification":
            labels = set(np.concatenate(kept).tolist())
        outputs = _outputs(labels, outputs) if labels else _target_names(targets.shape[1], outputs)
        digest.update(repr((outputs, form, fingerprints)).encode())
        whole = np.concatenate(kept) if kept else None
        return Survey(outputs, np.array(fingerprints), whole, digest.hexdigest())


class Tensors(InMemory):
    """They are read where they lie, so a memory-mapped array stays on disk and a tensor on its device."""

    def __init__(
        self, name: str, split: str, maps: Any, targets: Any, grid: Grid | None, usual_grid: Grid | None
    ) -> None:
        with naming(name):
            targets = targets if hasattr(targets, "shape") else as_array(targets, "target")
            if not (maps.ndim and targets.ndim and 0 < len(maps) == len(targets)):
                raise InputError(
                    "maps and targets have one row for each sample; got the shapes "
                    f"{tuple(maps.shape)} and {tuple(targets.shape)}"
                )
            self.maps, self.targets = maps, targets
            spread = np.linspace(0, len(maps) - 1, PROBED).astype(int).tolist()
            probes = [(as_array(maps[i], "map"), as_array(targets[i], "target")) for i in spread]
        super().__init__(name, split, probes, grid, usual_grid)

    def chunks(self) -> Iterator[Pair]:
        step = max(_SCANNED_VALUES // int(np.prod(self.form.map_shape)), 1)
        for start in range(0, len(self.maps), step):
            rows = slice(start, start + step)
            yield as_array(self.maps[rows], "map"), as_array(self.targets[rows], "target")

    def samples(self, reading: PreprocessConfig, survey: Survey) -> Samples:
        """What only changes type on its way to the network is not searched again at each draw."""
        form, count = self.form, len(survey.outputs)
        side = partial(
            Rows, reading.grid, self.split_names[0], survey.fingerprints, np.arange(len(self.maps))
        )
        clean_maps = all(form.are_clean_maps(maps, reading) for maps, _ in self.chunks())
        inputs = side(self.maps, partial(form.maps, reading=reading, is_clean=clean_maps))
        if survey.targets is not None:
            return Samples(inputs.places, inputs, survey.targets)
        is_clean = all(form.are_clean_targets(targets, reading) for _, targets in self.chunks())
        converted = partial(form.targets, reading=reading, count=count, is_clean=is_clean)
        return Samples(inputs.places, inputs, side(self.targets, converted))


@dataclass
class Numbered(Source):
    """Items that have no file to name them."""

    grid: RingGrid
    split: str
    fingerprints: Integers

    def name(self, item: int) -> str:
        return f"{self.split} sample {item}"

    def fingerprint(self, item: int) -> int:
        return int(self.fingerprints[item])


@dataclass
class Rows(Numbered):
    places: Integers  # each item's row
    rows: Any  # a tensor or an array
    converted: Callable[[Array], Array] = np.asarray

    def draw(self, items: Integers, poses: Floats) -> Array:
        rows = self.rows if self.rows_are_elsewhere() else as_array(self.rows, "map")
        return move_batch(self.converted(as_array(rows[self.places[items]], "map")), self.grid, poses)

    def rows_are_elsewhere(self) -> bool:
        """NumPy picks rows on the caller's thread, where PyTorch would wake a pool of its own."""
        return isinstance(self.rows, Tensor) and (not self.rows.is_cpu or self.rows.dtype == torch.bfloat16)


def fingerprint_of(map: Array) -> int:
    return int(hashlib.sha256(np.ascontiguousarray(map).data).hexdigest()[:15], 16)


def _is_colour(map: Array) -> bool:
    return map.dtype.kind == "f" and not ((map < 0) | (map > 1)).any()


def _outputs(labels: set[int], names: list[str] | None) -> list[str]:
    if not names and len(labels) < 2:
        raise InputError(f"has only the class {min(labels)}; there must be two or more to tell apart")
    return names or [str(label) for label in range(max(labels) + 1)]


def _target_names(count: int, names: list[str] | None) -> list[str]:
    if names and len(names) != count:
        raise InputError(f"has {count} target(s), where {len(names)} are expected: {', '.join(names)}")
    return names or [f"target {number + 1}" for number in range(count)]
