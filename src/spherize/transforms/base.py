"""What the public transforms share: how they are called, and where their chance comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from spherize.errors import InputError
from spherize.grids import Grid, Healpix, RingGrid, parse_grid
from spherize.io.maps.map import Map
from spherize.transforms.augmentation import Augmentation


class Transform(ABC):
    """A random change, which is one step of a recipe's `[augment]` table."""

    def __init__(self, grid: Grid | str, step: str, p: float, **settings: Any) -> None:
        self.grid, self.step, self.settings = ring_grid(grid), step, settings | {"p": p}
        keys = {key: np.asarray(value).tolist() for key, value in (settings | {"probability": p}).items()}
        try:
            self.augmentation = msgspec.convert({step: keys}, Augmentation)
        except msgspec.ValidationError as error:
            cause = str(error).replace(f"- at `$.{step}.", "for `").replace("`probability`", "`p`")
            raise InputError(f"{type(self).__name__}: {cause}") from error

    def __call__(self, map: Any, target: Any = None) -> Any:
        """Change one sample, or each sample of a batch by a draw of its own.

        Chance comes from PyTorch's global generator, so `torch.manual_seed` repeats it, and the workers of
        a `DataLoader` differ. The arguments are left as they are.

        Args:
            map: One map (C, *grid.shape), or a batch (B, C, *grid.shape): a tensor on any device, an array
                or a `Map`.
            target: Its target, or the batch's. A map, with an axis of channels or without, moves with
                `map`, and integers are never blended. A class or a vector is returned as it is.

        Returns:
            The new map and the new target, with the types and shapes that they had; or, without a target,
            the map alone.
        """
        maps, is_batch = as_batch(map, self.grid)
        seed = int(torch.randint(2**63 - 1, (), device="cpu"))
        is_dense = target is not None and _is_dense(target, self.grid, len(maps) if is_batch else None)
        sides = [maps, *([as_tensor(target) if is_batch else as_tensor(target)[None]] if is_dense else [])]
        changed = self._changed(sides, np.random.default_rng(seed)) if len(maps) else sides
        if target is None:
            return like(map, changed[0])
        return like(map, changed[0]), like(target, changed[1]) if is_dense else target

    def __repr__(self) -> str:
        settings = "".join(f", {key}={value!r}" for key, value in self.settings.items())
        return f"{type(self).__name__}({str(self.grid)!r}{settings})"

    @abstractmethod
    def _changed(self, sides: list[Tensor], random: Generator) -> list[Tensor]:
        """The batch of maps, and then that of targets if they are maps too."""


class Compose:
    """Several transforms, one after another.

    Args:
        transforms: Each takes a map and its target, and returns the new pair. Where no target is given,
            each takes and returns the map alone.

    Examples:
        >>> import spherize as sz
        >>> from spherize.transforms import RandomMirror, RandomRoll
        >>> grid = sz.Equirect(8)
        >>> augment = Compose([RandomMirror(grid), RandomRoll(grid)])
        >>> masks = torch.randint(3, (4, 8, 16))
        >>> maps, masks = augment(masks[:, None].float(), masks)
        >>> bool((maps[:, 0] == masks).all())
        True
    """

    def __init__(self, transforms: Iterable[Callable[..., Any]]) -> None:
        self.transforms = list(transforms) if isinstance(transforms, Iterable) else []
        if not isinstance(transforms, Iterable) or not all(map(callable, self.transforms)):
            raise InputError(f"Compose takes a list of transforms; got {transforms!r}")

    def __call__(self, map: Any, target: Any = None) -> Any:
        """Apply each transform in turn.

        Args:
            map: One map (C, *grid.shape), or a batch (B, C, *grid.shape).
            target: Its target, or the batch's.

        Returns:
            The new map and the new target; or, without a target, the map alone.
        """
        for transform in self.transforms:
            map, target = (transform(map), None) if target is None else transform(map, target)
        return map if target is None else (map, target)

    def __repr__(self) -> str:
        return f"Compose({self.transforms!r})"


def ring_grid(grid: Grid | str) -> RingGrid:
    grid = parse_grid(grid) if isinstance(grid, str) else grid
    if not isinstance(grid, RingGrid):
        raise InputError(f"a transform needs an Equirect or a Healpix grid; got {grid!r}")
    return grid


def as_tensor(values: Any) -> Tensor:
    values = values.values if isinstance(values, Map) else values
    if isinstance(values, np.ndarray):
        if np.ma.is_masked(values):
            values = np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
        return torch.from_numpy(np.array(values, values.dtype.newbyteorder("="), order="C"))
    if not isinstance(values, Tensor):
        raise InputError(f"a map is a tensor, an array or a Map; got {type(values).__name__}")
    return values


def as_batch(maps: Any, grid: Grid) -> tuple[Tensor, bool]:
    """(B, C, *grid.shape), and whether it was given so."""
    maps = as_tensor(maps)
    leading = maps.dim() - len(grid.shape)
    if leading not in (0, 1, 2) or maps.shape[leading:] != grid.shape:
        sizes = ", ".join(map(str, grid.shape))
        raise InputError(
            f"a map on {grid} is (C, {sizes}), and a batch is (B, C, {sizes}); got {tuple(maps.shape)}"
        )
    return maps[(None,) * (2 - leading)], leading == 2


def like(given: Any, values: Tensor) -> Any:
    """`values` with the type and the shape of what was `given`."""
    if isinstance(given, Map):
        return replace(given, values=like(given.values, values))
    values = values.reshape(given.shape)
    return values.numpy() if isinstance(given, np.ndarray) else values


def _is_dense(target: Any, grid: Grid, batch: int | None) -> bool:
    """A mask of another size is refused, since it would stay behind in silence."""
    if not isinstance(target, Tensor | np.ndarray | Map):
        parts = target.values() if isinstance(target, dict) else target
        if isinstance(target, dict | tuple | list) and any(_is_dense(part, grid, None) for part in parts):
            raise InputError(f"a target is one tensor, so stack its maps; got a {type(target).__name__}")
        return False
    values = target.values if isinstance(target, Map) else target
    shape = tuple(values.shape)
    own = shape if batch is None else shape[1:]
    if batch is not None and shape[:1] not in ((), (batch,)):
        raise InputError(f"a batch of {batch} maps has as many targets; got the shape {shape}")
    if grid.shape in (own, own[1:]):
        return True
    is_other_sky = len(own) == len(grid.shape) == 1 and own[0] > 12 and _is_sky_of_labels(values, own[0])
    if len(own) > 1 or is_other_sky:
        raise InputError(f"a target is a class, a vector or a map on {grid}; got the shape {shape}")
    return False


def _is_sky_of_labels(values: Any, length: int) -> bool:
    return Healpix.of_length(length) is not None and not as_tensor(values).is_floating_point()
