"""Samples in batches. Every random choice follows from the seed, the epoch and the batch's number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spherize.data.augmentation import Augmentation, Rotations, rotations
from spherize.data.samples import Samples
from spherize.grids.grid import Floats, Integers, Singles

Batch = tuple[Singles, Integers]
_MIN_BATCHES = 8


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
        for indices in np.split(
            np.arange(len(self.samples)), range(self.size, len(self.samples), self.size)
        ):
            yield self.maps(indices), self.samples.labels[indices]

    def poses(self, indices: Integers) -> Floats:
        if self.rotations == "none":
            return rotations("none", len(indices), np.random.default_rng(0))
        randoms = (np.random.default_rng([self.seed, self.samples.fingerprint(index)]) for index in indices)
        return np.concatenate([rotations(self.rotations, 1, random) for random in randoms])

    def maps(self, indices: Integers) -> Singles:
        return self.samples.maps(indices, self.poses(indices))


@dataclass
class TrainingBatches:
    """Shuffled and augmented batches of one size. Set `epoch` before each pass."""

    fixed: FixedBatches
    augmentation: Augmentation
    balance: float
    epoch: int = 0

    @property
    def size(self) -> int:
        """Smaller for a small data set, which would otherwise get too few steps to learn from."""
        return min(self.fixed.size, max(2, len(self.fixed.samples) // _MIN_BATCHES))

    def __len__(self) -> int:
        return len(self.fixed.samples) // self.size

    def __iter__(self) -> Iterator[Batch]:
        samples, epoch = self.fixed.samples, self.epoch
        order = self._order(np.random.default_rng([self.fixed.seed, epoch]))
        for number, indices in enumerate(order[: len(self) * self.size].reshape(len(self), -1)):
            random = np.random.default_rng([self.fixed.seed, epoch, number + 1])
            if samples.keeps_rotation:
                turns = self.fixed.poses(indices)
            else:
                turns = rotations(self.fixed.rotations, len(indices), random)
            maps = samples.maps(indices, turns @ self.augmentation.poses(len(indices), random))
            self.augmentation.degrade(maps, random)
            yield maps, samples.labels[indices]

    def _order(self, random: np.random.Generator) -> Integers:
        """Each sample as often as its class's size to the power −`balance` asks, give or take one."""
        labels = self.fixed.samples.labels
        shuffled = random.permutation(len(labels))
        shares = np.cumsum(np.bincount(labels)[labels[shuffled]] ** -float(self.balance))
        marks = (np.arange(len(labels)) + 0.5) * (shares[-1] / len(labels))
        return random.permutation(shuffled[np.searchsorted(shares, marks)])
