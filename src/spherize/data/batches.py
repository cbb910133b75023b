"""Samples in batches. Every random choice follows from the seed, the epoch and the batch's number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.console import core_count, prefetch
from spherize.data.samples import Batch, Samples, Step
from spherize.grids.grid import Floats, Integers
from spherize.transforms.augmentation import Augmentation, Rotations, rotations
from spherize.transforms.symmetry import spin_steps

__all__ = ["Batch", "FixedBatches", "TrainingBatches"]
_MIN_BATCHES, _MAX_THREADS = 8, 8
# Batch norm takes out what a batch has in common, and in a smaller one that is too often the class.
_MIN_SIZE = 8


def _loaded(samples: Samples, batch: Callable[[int], Batch], numbers: range) -> Iterator[Batch]:
    if not samples.is_thread_safe:
        return map(batch, numbers)
    threads = min(core_count(), _MAX_THREADS)
    return prefetch(batch, numbers, threads, 2 * threads)


@dataclass
class FixedBatches:
    """Every sample once and in order, each in the one rotation that the seed gives it."""

    samples: Samples
    size: int
    rotations: Rotations
    seed: int

    def __len__(self) -> int:
        return -(-len(self.samples) // self.size)

    def __iter__(self) -> Iterator[Batch]:
        return self.some(range(len(self)))

    def some(self, numbers: range) -> Iterator[Batch]:
        everything = range(len(self.samples))
        return _loaded(
            self.samples, lambda n: self.batch(np.array(everything[n * self.size :][: self.size])), numbers
        )

    def targets(self) -> Iterator[NDArray[Any]]:
        """Each batch's targets, without the work of drawing its inputs."""
        for indices in np.split(
            np.arange(len(self.samples)), range(self.size, len(self.samples), self.size)
        ):
            yield self.samples.draw_targets(indices, self.poses(indices))

    def poses(self, indices: Integers) -> Floats:
        if self.rotations == "none":
            return rotations("none", len(indices), np.random.default_rng(0))
        randoms = (np.random.default_rng([self.seed, self.samples.fingerprint(index)]) for index in indices)
        return np.concatenate([rotations(self.rotations, 1, random) for random in randoms])

    def batch(self, indices: Integers) -> Batch:
        return self.samples.batch(indices, self.poses(indices))


@dataclass
class TrainingBatches:
    """Shuffled and augmented batches of one size. Each of `ranks` processes takes its share of a batch."""

    fixed: FixedBatches
    augmentation: Augmentation
    balance: float
    rank: int = 0
    ranks: int = 1
    has_min_size: bool = True  # false for a run that began without one

    @property
    def size(self) -> int:
        """Smaller for a small data set, which would otherwise get too few steps to learn from."""
        return self._fitted(max(len(self.fixed.samples) // _MIN_BATCHES, _MIN_SIZE * self.has_min_size))

    def __len__(self) -> int:
        """`_MIN_SIZE` costs no steps: an epoch passes over a very small data set more than once."""
        count = len(self.fixed.samples)
        return max(count // self._fitted(count // _MIN_BATCHES), _MIN_BATCHES if self.has_min_size else 1)

    def _fitted(self, size: int) -> int:
        """Within the recipe's size and the data's, and with two or more samples for each process."""
        return max(min(size, self.fixed.size, len(self.fixed.samples)) // self.ranks, 2) * self.ranks

    def epoch(self, epoch: int) -> Iterator[Batch]:
        samples, seed = self.fixed.samples, self.fixed.seed
        shuffler = np.random.default_rng([seed, epoch])
        passes = -(-len(self) * self.size // len(samples)) if self.has_min_size else 1
        order = np.resize([self._order(shuffler) for _ in range(passes)], (len(self), self.size))

        def batch(number: int) -> Batch:
            indices = order[number, self.rank :: self.ranks]
            random = np.random.default_rng([seed, epoch, number + 1, self.rank])
            if samples.inputs.keeps_rotation:
                turns = self.fixed.poses(indices)
            else:
                turns = rotations(self.fixed.rotations, len(indices), random)
            poses = turns @ self.augmentation.poses(len(indices), random, spin_steps(samples.inputs.grid))
            maps, targets = samples.batch(indices, poses, Step(seed, epoch, number, self.rank, self.ranks))
            self.augmentation.degrade(maps, random)
            return maps, targets

        return _loaded(samples, batch, range(len(self)))

    def _order(self, random: np.random.Generator) -> Integers:
        """Each sample as often as its class's size to the power −`balance` asks, give or take one."""
        labels = self.fixed.samples.labels
        shuffled = random.permutation(len(labels))
        shares = np.cumsum(np.bincount(labels)[labels[shuffled]] ** -float(self.balance))
        marks = (np.arange(len(labels)) + 0.5) * (shares[-1] / len(labels))
        return random.permutation(shuffled[np.searchsorted(shares, marks)])
