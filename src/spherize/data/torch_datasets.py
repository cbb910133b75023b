"""One split from a user's `Dataset` or `IterableDataset`, which may be a simulator.

Its code runs on the caller's thread alone, and with the global generators seeded for each draw. It is read
anew for every training batch. Held-out samples are drawn once, and kept in temporary files.
"""

import hashlib
import random
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from tempfile import TemporaryFile
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import IterableDataset

from spherize.console import note, progress_bar
from spherize.data.cache import cache_folder, writing
from spherize.data.forms import Array, Form, as_array
from spherize.data.readers import PreprocessConfig
from spherize.data.samples import Batch, Samples, Step
from spherize.data.tensors import PROBED, InMemory, Numbered, Pair, Rows, Survey, fingerprint_of
from spherize.errors import InputError, naming
from spherize.grids import Grid
from spherize.grids.grid import Floats, Integers
from spherize.transforms.moving import move_batch

STREAM_LENGTH = 1024  # of an epoch, where an IterableDataset has no `len()` and does not end sooner


@contextmanager
def seeded(*key: object) -> Iterator[None]:
    """Seed the global generators of PyTorch, NumPy and Python, and leave them as they were found."""
    seed = _number(*key)
    states = torch.get_rng_state(), np.random.get_state(), random.getstate()  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
    random.seed(seed + 1)  # or it would repeat NumPy's numbers
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        random.setstate(states[2])


class Indexed:
    """A `Dataset` that is read by index."""

    def __init__(self, dataset: Any, split: str) -> None:
        self.dataset, self.split = dataset, split

    def length(self) -> int:
        return len(self.dataset)

    def fixed(self, item: int, draw: int = 0) -> Pair:
        """The same sample at each call with the same `draw`, if global generators are all that it uses."""
        with seeded(self.split, item, draw):
            return _pair(self.dataset[item])

    def fresh(self, items: Sequence[int], step: Step, avoided: frozenset[int]) -> list[Pair]:
        with seeded(*step):
            return [_pair(self.dataset[item]) for item in items]


class Streamed(Indexed):
    """An `IterableDataset`. Training takes what comes next, and starts it again where it ends."""

    def __init__(self, dataset: Any, split: str) -> None:
        super().__init__(dataset, split)
        self.training = self._endless()
        self.first_pass, self.position, self.draw = self._once(0), 0, 0

    def length(self) -> int:
        if isinstance(self.dataset, Sized):
            return len(self.dataset)
        if (length := sum(1 for _ in islice(self._once(0), STREAM_LENGTH + 1))) > STREAM_LENGTH:
            name = type(self.dataset).__name__
            note(f"{name} has no len(), so {STREAM_LENGTH} samples count as all of it; give it a __len__")
        return min(length, STREAM_LENGTH)

    def fixed(self, item: int, draw: int = 0) -> Pair:
        """Items that are asked for in order cost one pass."""
        if item < self.position or draw != self.draw:
            self.first_pass, self.position, self.draw = self._once(draw), 0, draw
        skipped, self.position = item - self.position, item + 1
        for pair in islice(self.first_pass, skipped, None):
            return pair
        raise InputError("ended early; each iter() of it must start a new pass, as long as its len() says")

    def fresh(self, items: Sequence[int], step: Step, avoided: frozenset[int]) -> list[Pair]:
        """Every process reads the whole batch, since the stream may be the same in all."""
        pairs: list[Pair] = []
        with seeded(*step._replace(rank=0)):
            for passed, pair in enumerate(self.training):
                if not avoided or fingerprint_of(pair[0]) not in avoided:
                    pairs.append(pair)
                if len(pairs) == len(items) * step.ranks:
                    return pairs[step.rank :: step.ranks]
                if passed - len(pairs) > STREAM_LENGTH * len(avoided):
                    break
        raise InputError("gives no samples to train on but those that are held out; add others")

    def _once(self, draw: int) -> Iterator[Pair]:
        stream = None
        for item in count():
            with seeded(self.split, item, draw):
                stream = stream or map(_pair, self.dataset)
                pair = next(stream, None)
            if pair is None:
                return
            yield pair

    def _endless(self) -> Iterator[Pair]:
        pair: Pair | None = (np.empty(0), np.empty(0))
        while pair is not None:
            pair = None
            for pair in map(_pair, self.dataset):
                yield pair


class TorchDataset(InMemory):
    def __init__(self, name: str, split: str, dataset: Any, grid: Grid | None, usual_grid: Grid | None):
        self.reader = (Streamed if isinstance(dataset, IterableDataset) else Indexed)(dataset, split)
        with naming(name):
            self.length = self.reader.length()
            if self.length == 0:
                raise InputError("has no samples")
            items = range(min(self.length, PROBED))
            probes, again = ([self.reader.fixed(item, draw) for item in items] for draw in (0, 1))
        super().__init__(name, split, probes, grid, usual_grid)
        self.fixed_maps, self.fixed_targets = (
            all(
                one[side].tobytes() == other[side].tobytes()
                for one, other in zip(probes, again, strict=True)
            )
            for side in (0, 1)
        )

    def chunks(self) -> Iterator[Pair]:
        # Of a simulator's numbers or fields, a few say all that is needed.
        is_needed = self.fixed_maps or "regression" not in self.task
        with progress_bar() as bar:
            for item in bar.track(
                range(self.length if is_needed else min(self.length, PROBED)), description="Reading"
            ):
                with naming(f"sample {item}"):
                    yield _stacked([self.reader.fixed(item)], self.form)

    def samples(self, reading: PreprocessConfig, survey: Survey) -> Samples:
        (split,), items, targets = self.split_names, np.arange(self.length), survey.targets
        fingerprints = survey.fingerprints
        if not self.fixed_maps:
            fingerprints = np.array([_number(split, item) for item in range(self.length)])
        if targets is None or not self.fixed_targets or len(targets) < self.length:
            targets = np.empty((0, 0))
        source = Drawn(reading.grid, split, fingerprints, self, reading, len(survey.outputs))
        samples = DrawnSamples(items, source, targets)
        return samples if split == "train" else samples.stored()

    def digest(self, survey: Survey) -> str:
        """What a simulator gives may never come again, so only its form tells it from other data."""
        if self.fixed_maps and self.fixed_targets:
            return survey.digest
        return hashlib.sha256(repr((self.length, self.form, survey.outputs)).encode()).hexdigest()


@dataclass
class Drawn(Numbered):
    data: TorchDataset
    reading: PreprocessConfig
    outputs: int

    def draw(self, items: Integers, poses: Floats) -> Array:
        return self.batch(items, poses)[0]

    def batch(
        self,
        items: Integers,
        poses: Floats,
        step: Step | None = None,
        avoided: frozenset[int] = frozenset(),
    ) -> Batch:
        reader = self.data.reader
        with naming(self.data.folder):
            if step is None:
                return self.converted([reader.fixed(item) for item in items.tolist()], poses)
            return self.converted(reader.fresh(items.tolist(), step, avoided), poses)

    def converted(self, pairs: Sequence[Pair], poses: Floats) -> Batch:
        form = self.data.form
        maps, targets = _stacked(pairs, form)
        maps, targets = form.maps(maps, self.reading), form.targets(targets, self.reading, self.outputs)
        return move_batch(maps, self.grid, poses), move_batch(
            targets, self.grid, poses
        ) if form.is_dense else targets


@dataclass(frozen=True)
class DrawnSamples(Samples):
    """`targets` is empty, unless each item has one class or vector for good."""

    inputs: Drawn
    targets: Array
    avoided: frozenset[int] = frozenset()  # the held-out maps, which a stream may bring again
    is_thread_safe: ClassVar[bool] = False

    def batch(self, indices: Integers, poses: Floats, step: Step | None = None) -> Batch:
        return self.inputs.batch(self.items[indices], poses, step, self.avoided)

    def draw_targets(self, indices: Integers, poses: Floats) -> Array:
        return super().draw_targets(indices, poses) if self.targets.size else self.batch(indices, poses)[1]

    def held_out(self, held: NDArray[np.bool_]) -> tuple[Samples, Samples]:
        avoided: set[int] = set()
        stored = self.subset(np.flatnonzero(held)).stored(avoided)
        return replace(self.subset(np.flatnonzero(~held)), avoided=frozenset(avoided)), stored

    def stored(self, fingerprints: set[int] | None = None) -> Samples:
        """These samples as they are now, for good. Their maps' `fingerprints` are added to that set."""
        source, sides = self.inputs, list[Array]()
        with progress_bar() as bar, naming(source.data.folder):
            for place, item in enumerate(bar.track(self.items.tolist(), description="Holding out")):
                pair = source.data.reader.fixed(item)
                if fingerprints is not None:
                    fingerprints.add(fingerprint_of(pair[0]))
                rows = source.converted([pair], np.eye(3)[None])
                sides = sides or [_on_disk(len(self), row[0]) for row in rows]
                sides[0][place], sides[1][place] = rows[0][0], rows[1][0]
        places = np.zeros(len(source.fingerprints), np.int64)
        places[self.items] = np.arange(len(self))
        maps, targets = (
            Rows(source.grid, source.split, source.fingerprints, places, side) for side in sides
        )
        return Samples(
            self.items, maps, targets if source.data.form.is_dense else np.asarray(sides[1])[places]
        )


def _pair(sample: Any) -> Pair:
    """Copies, since a simulator may fill the same memory at its next call."""
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        length = f" of {len(sample)}" if isinstance(sample, tuple | list) else ""
        raise InputError(f"a sample is a pair (map, target); got a {type(sample).__name__}{length}")
    return as_array(sample[0], "map").copy(), as_array(sample[1], "target").copy()


def _stacked(pairs: Sequence[Pair], form: Form) -> Pair:
    for pair in pairs:
        form.check(*pair)
    maps, targets = (
        np.ma.stack(side) if any(map(np.ma.is_masked, side)) else np.stack(side)
        for side in zip(*pairs, strict=True)
    )
    return maps, targets


def _on_disk(length: int, like: Array) -> Array:
    """Room for that many rows, in a file that has no name and so goes with the process."""
    with writing():
        cache_folder().mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=cache_folder()) as file:
            return np.memmap(file, like.dtype, "w+", shape=(length, *like.shape))


def _number(*key: object) -> int:
    return int(hashlib.sha256(repr(key).encode()).hexdigest()[:15], 16)
