"""A folder as a task, with splits of items."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from spherize.console import note, on_all_cores
from spherize.data.cache import ArrayCache
from spherize.data.readers import (
    DIGIT,
    FIELDS,
    RGB,
    RGBD,
    Item,
    PreprocessConfig,
    Reader,
    input_reader,
    reads_maps,
)
from spherize.data.samples import Cached, Samples, Source
from spherize.errors import InputError, all_or_refuse
from spherize.grids import Equirect, Grid, Healpix
from spherize.io.maps.fits import is_ring
from spherize.io.maps.map import IGNORED, Map, Options
from spherize.io.maps.map_file import read_as
from spherize.io.suffixes import FITS_SUFFIXES, IMAGE_SUFFIXES, MESH_SUFFIXES, suffix_of

Task = Literal["classification", "segmentation", "regression", "map regression"]
# Maps are trained on their own grid by default, up to these.
MAX_DEFAULT_LEVEL, MAX_DEFAULT_HEIGHT = 6, 128


class Prepared(NamedTuple):
    splits: dict[str, Samples]
    outputs: list[str]  # the names of the classes, or of the targets
    digest: str  # of everything that the files decide
    skipped: tuple[str, ...] = ()
    has_ring_files: bool = False  # whether a training input is a HEALPix file in RING order


class Dataset(ABC):
    """What a folder or a user's object holds. Opening one is quick; `prepare` does the work."""

    task: Task
    folder: Path  # or, where there is none, what messages call the data
    split_names: list[str]

    @property
    @abstractmethod
    def default_recipe(self) -> str: ...

    @abstractmethod
    def defaults(self) -> dict[str, Any]:
        """The recipe's keys that follow from the data, where the recipe does not set them."""

    def overrides(self) -> dict[str, Any]:
        """The recipe's keys that the user chose in making the data, which hold over the recipe's own."""
        return {}

    def class_names(self) -> list[str] | None:
        """Those of every split, if they are known without reading the samples."""
        return None

    @abstractmethod
    def prepare(
        self,
        splits: Sequence[str],
        reading: PreprocessConfig,
        outputs: list[str] | None = None,
        skip_bad: bool = False,
    ) -> Prepared:
        """The named splits, ready to be drawn. `outputs` are those of a model that exists."""


class Files(Dataset):
    """Items that are files. A subclass finds them, and says what their targets are."""

    # The built-in recipe for meshes, for photos and for fields.
    recipes: ClassVar[dict[str, str]]

    def __init__(self, folder: Path, items: dict[str, list[Item]], problems: Sequence[str] = ()) -> None:
        self.folder, self.items, self.split_names, self.problems = (
            folder,
            items,
            list(items),
            list(problems),
        )
        self.first = next(item for part in items.values() for item in part)
        suffix = suffix_of(self.first.path)
        self.kind = (
            "meshes" if suffix in MESH_SUFFIXES else "photos" if suffix in IMAGE_SUFFIXES else FIELDS
        )

    @property
    def default_recipe(self) -> str:
        return self.recipes[self.kind]

    def defaults(self) -> dict[str, Any]:
        if self.kind == "photos":
            return {"channels": RGBD if self.first.depth else RGB}
        if self.kind == FIELDS:
            for item in next(iter(self.items.values()))[:20]:
                with suppress(InputError):  # it is named with the other bad files
                    map = _any_order(item.path)
                    return {"channels": f"{FIELDS}:{len(map.values)}", "grid": str(default_grid(map.grid))}
            return {"channels": f"{FIELDS}:1"}
        return {}

    def target_reader(self, reading: PreprocessConfig, outputs: list[str] | None) -> Reader | None:
        return None

    @abstractmethod
    def targets(
        self, splits: dict[str, list[Item]], maps: Cached | None, outputs: list[str] | None
    ) -> tuple[Source | NDArray[Any], list[str]]:
        """The targets of the items of `splits`, in their order; and the names of the outputs."""

    def check(self, splits: Sequence[str], outputs: list[str] | None) -> None:
        """Refuse what is wrong before any file is read."""

    def prepare(
        self,
        splits: Sequence[str],
        reading: PreprocessConfig,
        outputs: list[str] | None = None,
        skip_bad: bool = False,
    ) -> Prepared:
        if reading.channels == DIGIT or reads_maps(reading.channels) == (self.kind == "meshes"):
            raise InputError(
                f"{self.folder}: holds {self.kind}, and this recipe reads {reading.channels!r}"
            )
        self.check(splits, outputs)
        readers = [input_reader(reading), self.target_reader(reading, outputs)]
        caches = [ArrayCache(reader) for reader in readers if reader]
        listed = [(split, item) for split in splits for item in self.items[split]]
        results = self._populate(caches, [item for _, item in listed])
        skipped = self.problems + [str(result) for result in results if isinstance(result, InputError)]
        if not skip_bad:
            all_or_refuse(map(InputError, skipped))
        for problem in skipped:
            note(f"skipped: {problem}")

        good = [
            (*pair, result)
            for pair, result in zip(listed, results, strict=True)
            if isinstance(result, tuple)
        ]
        kept = {split: [item for name, item, _ in good if name == split] for split in splits}
        if empty := [split for split, items in kept.items() if not items]:
            raise InputError(f"{self.folder}: has no readable file in its {empty[0]} split")
        items = [item for _, item, _ in good]
        sources = [
            Cached(self.folder, items, [row[2][side] for row in good], cache)
            for side, cache in enumerate(caches)
        ]
        targets, outputs = self.targets(kept, sources[1] if sources[1:] else None, outputs)
        parts = np.split(np.arange(len(items)), np.cumsum([len(part) for part in kept.values()])[:-1])
        digest = hashlib.sha256(repr(outputs).encode())
        for split, item, digests in good:
            digest.update(repr((split, digests, None if sources[1:] else item.target)).encode())
        samples = {
            split: Samples(part, sources[0], targets) for split, part in zip(kept, parts, strict=True)
        }
        check_targets(self.folder, samples)
        skies = (item.path for item in kept.get("train", ()) if suffix_of(item.path) in FITS_SUFFIXES)
        return Prepared(samples, outputs, digest.hexdigest(), tuple(skipped), any(map(is_ring, skies)))

    def _populate(self, caches: list[ArrayCache], items: list[Item]) -> list[tuple[str, ...] | InputError]:
        """Fill the cache on all cores. Other processes wait, and then find it full."""

        def populate(item: Item) -> tuple[str, ...]:
            digests = tuple(cache.reader.digest(item) for cache in caches)
            for cache, digest in zip(caches, digests, strict=True):
                cache.array(item, digest)
            return digests

        caches[0].folder.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(bytes(self.folder.resolve())).hexdigest()[:24]
        with FileLock(caches[0].folder / f".{name}.lock"):
            return list(on_all_cores(populate, items, "Reading"))


def check_targets(folder: Path, splits: dict[str, Samples]) -> None:
    """Refuse a split in which a map of targets is missing throughout, since it would score as flawless."""
    for split, samples in splits.items():
        if not isinstance(maps := samples.targets, Cached):
            continue
        found = np.zeros(1, bool)
        for item in samples.items:
            values = maps.cache.array(maps.items[item], maps.digests[item])
            are_masks = values.dtype == np.uint8
            absent = values == IGNORED if are_masks else np.isnan(values)
            if (found := found | ~absent.reshape(len(values), -1).all(axis=1)).all():
                break
        else:
            example, kind = maps.items[samples.items[0]].target.name, "labels" if are_masks else "values"
            fault = f"{IGNORED} or ignored" if are_masks else "missing"
            which = f"channel {found.argmin() + 1} of " * (len(found) > 1)
            raise InputError(
                f"{folder}: its {split} split has nothing to learn or score, since every pixel of {which}"
                f"its targets is {fault}, as in {example}; put files with {kind} in a `{split}` folder"
            )


def _any_order(path: Path) -> Map:
    """A field, for its grid and its channels. An order is given last, since it makes an array HEALPix."""
    with suppress(InputError):
        return read_as(path, "values", Options())
    return read_as(path, "values", Options(order="nested"))


def default_grid(grid: Grid) -> Grid:
    if isinstance(grid, Healpix):
        return Healpix(min(grid.level, MAX_DEFAULT_LEVEL))
    height = grid.height - grid.poles if isinstance(grid, Equirect) else MAX_DEFAULT_HEIGHT
    return Equirect(min(height, MAX_DEFAULT_HEIGHT))


def class_indices(folder: Path, labels: Sequence[str], classes: Sequence[str]) -> NDArray[np.int64]:
    index = {name: place for place, name in enumerate(classes)}
    if len(classes) < 2:
        raise InputError(f"{folder}: has only the class {classes[0]!r}; a classifier needs two or more")
    if unknown := sorted(set(labels) - index.keys()):
        raise InputError(
            f"{folder}: has the class {', '.join(map(repr, unknown))}, "
            f"which the training split lacks; the model's classes are {', '.join(classes)}"
        )
    return np.array([index[label] for label in labels])
