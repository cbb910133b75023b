"""Holding out a validation split, and the record that keeps each item on its side in later runs."""

import math
import zlib
from base64 import b64decode, b64encode
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spherize.data.samples import Samples
from spherize.errors import InputError, decoding


class Sides(NamedTuple):
    """The keys of the items that a model, or one that it started from, was trained or validated on."""

    train: frozenset[int] = frozenset()
    val: frozenset[int] = frozenset()

    def including(self, train: Samples, val: Samples) -> Self:
        return type(self)(
            *(old.union(new.keys().ravel().tolist()) for old, new in zip(self, (train, val), strict=True))
        )

    def of(self, samples: Samples, by_name: bool = False) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which samples were trained on, and which were only validated on. Content comes before a name."""
        trained, held = np.zeros((2, len(samples)), bool)
        if any(self):
            for keys in samples.keys().T[: None if by_name else 1]:
                trained |= np.isin(keys, list(self.train)) & ~held
                held |= np.isin(keys, list(self.val)) & ~trained
        return trained, held

    def text(self) -> str:
        """For each side, the steps between its sorted keys, as little-endian int64, in zlib and Base64."""
        steps = (np.diff(np.array([0, *sorted(side)])).astype("<i8") for side in self)
        return " ".join(b64encode(zlib.compress(side.tobytes())).decode() for side in steps)

    @classmethod
    def parse(cls, text: str) -> Self:
        with decoding("has a damaged record of its split", "train it again"):
            steps = [np.frombuffer(zlib.decompress(b64decode(side)), "<i8") for side in text.split()]
            return cls(*(frozenset(side.cumsum().tolist()) for side in steps))


NO_SIDES = Sides()


def split_off(
    samples: Samples, fraction: float, seed: int, earlier: Sides = NO_SIDES
) -> tuple[Samples, Samples]:
    """Hold out `fraction` of each class: at least one sample, and never the last.

    Samples keep their `earlier` sides, so only new ones are drawn.
    """
    for by_name in (True, False):  # another data set may have the same names, by chance all on one side
        trained, held = earlier.of(samples, by_name)
        random, labels, is_new = np.random.default_rng(seed), samples.labels, ~(trained | held)
        for label in np.unique(labels):
            members = labels == label
            new, count = random.permutation(np.flatnonzero(members & is_new)), int(members.sum())
            lacking = min(max(round(fraction * count), 1), count - 1) - held[members].sum()
            held[new[: np.clip(lacking, 0, math.ceil(fraction * len(new)))]] = True
        if held.any() and (~held).sum() >= 2:
            return samples.held_out(held)
    if trained.any() and not held.any():
        raise InputError(
            "has nothing to validate on that the model was not already trained on; add new files, or "
            "those that its run held out"
        )
    raise InputError("has too few samples to train on two and hold one out for validation; add more")
