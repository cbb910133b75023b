"""Augmentation that moves a map and its target together.

Call a transform as `map, target = transform(map, target)`, or as `map = transform(map)`. It takes one
sample (C, *grid.shape), or a batch (B, C, *grid.shape) with a separate draw for each sample. Chance comes
from PyTorch's global generator.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spherize.transforms.base import Compose
    from spherize.transforms.geometric import (
        RandomFlip,
        RandomMirror,
        RandomRoll,
        RandomRotation,
        RandomTurn,
        rotate,
    )
    from spherize.transforms.photometric import ColourJitter, GaussianBlur, GaussianNoise

__all__ = [
    "ColourJitter",
    "Compose",
    "GaussianBlur",
    "GaussianNoise",
    "RandomFlip",
    "RandomMirror",
    "RandomRoll",
    "RandomRotation",
    "RandomTurn",
    "rotate",
]

# They load on first use, so that opening a folder does not wait for torch.
_HOMES = dict.fromkeys(__all__, "geometric") | {
    "ColourJitter": "photometric",
    "Compose": "base",
    "GaussianBlur": "photometric",
    "GaussianNoise": "photometric",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
