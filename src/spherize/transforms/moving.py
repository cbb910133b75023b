"""A map under a rotation or a reflection, for the built-in loop and the public transforms alike."""

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.grids import RingGrid
from spherize.grids.grid import Floats
from spherize.transforms.symmetry import pixel_order

if TYPE_CHECKING:
    from torch import Tensor

Maps = TypeVar("Maps", "Tensor", NDArray[Any])
_IDENTITY = np.eye(3)


def is_identity(pose: Floats) -> bool:
    return bool((pose == _IDENTITY).all())


def move(maps: Maps, grid: RingGrid, pose: Floats) -> Maps:
    """out(d) = maps(poseᵀd), for maps (..., *grid.shape). Integers are labels, which are never blended."""
    if is_identity(pose):
        return maps
    if (order := pixel_order(grid, pose)) is not None:
        pixels = maps.reshape(-1, grid.size)
        moved = pixels.take(order, axis=1) if isinstance(pixels, np.ndarray) else pixels[:, order]
        return moved.reshape(maps.shape)
    if not np.allclose(pose @ pose.T, _IDENTITY, atol=1e-3):
        raise InputError("only meshes and digits can be stretched; set augment.stretch.probability = 0")
    from spherize.resampling import resample  # here, since it loads torch

    if isinstance(maps, np.ndarray) and not maps.flags.writeable:  # as the cache's are
        maps = maps.copy()
    return resample(maps, grid, grid, pose)


def move_batch(maps: NDArray[Any], grid: RingGrid, poses: Floats) -> NDArray[Any]:
    """Each of `maps` (B, ...) by its own of `poses` (B, 3, 3), in place."""
    maps = np.ascontiguousarray(maps)
    for index in np.flatnonzero((poses != _IDENTITY).any(axis=(1, 2))):
        maps[index] = move(maps[index], grid, poses[index])
    return maps
