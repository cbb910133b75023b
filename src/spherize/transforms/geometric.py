"""Transforms that move a map and its target together."""

from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor

from spherize.errors import InputError
from spherize.grids import Grid, RingGrid
from spherize.grids.grid import Floats
from spherize.stencil import one_call
from spherize.transforms.augmentation import rotations, tilted_rotations
from spherize.transforms.base import Transform, as_batch, like, ring_grid
from spherize.transforms.moving import move
from spherize.transforms.symmetry import spin_steps


def rotate(maps: Any, grid: Grid | str, rotations: ArrayLike | Tensor) -> Any:
    """Turn each map of a batch by its own matrix R, which may also reflect:

        out(d) = maps(Rᵀ d)

    Floats are interpolated, with missing pixels left out, and integers take the nearest value. Where R
    takes the grid onto itself, pixels only change places. The result is differentiable in `maps`.

    Args:
        maps: A batch (B, C, *grid.shape), or one map (C, *grid.shape).
        grid: The `Equirect` or `Healpix` grid that they are on.
        rotations: A matrix for each map (B, 3, 3), or one for all (3, 3).

    Returns:
        The turned maps, with the type and the shape that they had.

    Examples:
        >>> import spherize as sz
        >>> grid = sz.Healpix(2)
        >>> heights = grid.directions()[None, :, 2]
        >>> upside_down = torch.diag(torch.tensor([1.0, -1.0, -1.0]))
        >>> torch.allclose(rotate(heights, grid, upside_down), -heights, atol=1e-6)
        True
    """
    batch, _ = as_batch(maps, grid := ring_grid(grid))
    poses = np.array(rotations.tolist() if isinstance(rotations, Tensor) else rotations, np.float64)
    if poses.shape not in ((3, 3), (len(batch), 3, 3)):
        raise InputError(f"rotations are (3, 3), or ({len(batch)}, 3, 3) for this batch; got {poses.shape}")
    if not np.allclose(poses @ poses.swapaxes(-1, -2), np.eye(3), atol=1e-3):
        raise InputError("a rotation's rows are unit vectors at right angles")
    if poses.ndim == 2 or not len(batch):
        return like(maps, move(batch, grid, poses) if len(batch) else batch)
    return like(maps, _moved([batch], grid, poses)[0])


def _moved(sides: list[Tensor], grid: RingGrid, poses: Floats) -> list[Tensor]:
    samples = []
    for pose, *own in zip(poses, *sides, strict=True):
        with one_call():  # so that a plan which a map and its target share is not taken for a lasting one
            samples.append([move(side, grid, pose) for side in own])
    return [torch.stack(side) for side in zip(*samples, strict=True)]


class Geometric(Transform):
    def _changed(self, sides: list[Tensor], random: Generator) -> list[Tensor]:
        return _moved(sides, self.grid, self._poses(len(sides[0]), random))

    def _poses(self, count: int, random: Generator) -> Floats:
        return self.augmentation.poses(count, random, spin_steps(self.grid))


class RandomRotation(Geometric):
    """Turn a map and its target by a random rotation R, which is uniform on SO(3) by default:

        out(d) = map(Rᵀ d)

    Call it as `map, target = transform(map, target)`, on one sample (C, *grid.shape), or on a batch
    (B, C, *grid.shape) with a rotation for each sample. Floats are interpolated, and labels take the
    nearest value. NaN stays missing, and a class or a vector is not changed. It is differentiable in the
    map.

    Args:
        grid: The `Equirect` or `Healpix` grid that the maps are on.
        kind: "so3" for any rotation, or "z" for those about the upright axis.
        max_tilt: With "so3", the most degrees that the upright axis moves by. The heading stays uniform.
        p: The probability that a sample is turned.

    Examples:
        >>> import spherize as sz
        >>> photos, masks = torch.rand(4, 3, 8, 16), 2 * torch.randint(2, (4, 8, 16))
        >>> photos, masks = RandomRotation(sz.Equirect(8), max_tilt=20)(photos, masks)
        >>> photos.shape, masks.unique().tolist()
        (torch.Size([4, 3, 8, 16]), [0, 2])
    """

    def __init__(
        self,
        grid: Grid | str,
        kind: Literal["so3", "z"] = "so3",
        max_tilt: float | None = None,
        p: float = 1.0,
    ) -> None:
        super().__init__(grid, "turn", p)
        if kind not in ("so3", "z"):
            raise InputError(f"the kind of rotation is 'so3' or 'z', not {kind!r}; max_tilt= bounds a tilt")
        if max_tilt is not None and (kind == "z" or not 0 <= max_tilt <= 180):
            raise InputError(f"max_tilt is from 0 to 180 degrees, and needs the kind 'so3'; got {max_tilt}")
        self.kind, self.max_tilt = kind, max_tilt
        self.settings = {"kind": kind, "max_tilt": max_tilt} | self.settings

    def _poses(self, count: int, random: Generator) -> Floats:
        poses = rotations("none", count, random)
        if chosen := self.augmentation.turn.chosen(count, random):
            if self.max_tilt is None:
                poses[chosen] = rotations(self.kind, len(chosen), random)
            else:
                poses[chosen] = tilted_rotations(self.max_tilt, len(chosen), random)
        return poses


class RandomTurn(Geometric):
    """Turn a map and its target about x, then y, then z, each by a uniform angle from its own range.

    It is called as `RandomRotation` is.

    Args:
        grid: The `Equirect` or `Healpix` grid that the maps are on.
        x: The least and the most degrees about x.
        y: The same about y.
        z: The same about z, the upright axis.
        p: The probability that a sample is turned.

    Examples:
        >>> import spherize as sz
        >>> ramp = torch.arange(4.0).expand(1, 2, 4)
        >>> RandomTurn(sz.Equirect(2), z=(90, 90))(ramp)[0, 0]
        tensor([3., 0., 1., 2.])
    """

    def __init__(
        self,
        grid: Grid | str,
        x: tuple[float, float] = (0, 0),
        y: tuple[float, float] = (0, 0),
        z: tuple[float, float] = (0, 0),
        p: float = 1.0,
    ) -> None:
        super().__init__(grid, "turn", p, x=x, y=y, z=z)


class RandomRoll(Geometric):
    """Turn a map and its target about z by whole columns, or on HEALPix by quarter turns.

    Pixels only change places, so nothing is blended. It is called as `RandomRotation` is.

    Args:
        grid: The `Equirect` or `Healpix` grid that the maps are on.
        p: The probability that a sample is rolled.

    Examples:
        >>> import spherize as sz
        >>> ramp = torch.arange(8.0).expand(1, 4, 8)
        >>> rolled = RandomRoll(sz.Equirect(4))(ramp)
        >>> torch.equal(rolled, ramp.roll(int(rolled[0, 0].argmin()), -1))
        True
    """

    def __init__(self, grid: Grid | str, p: float = 1.0) -> None:
        super().__init__(grid, "spin", p)


class RandomMirror(Geometric):
    """Swap left and right in a map and its target, by taking x to −x.

    It is called as `RandomRotation` is.

    Args:
        grid: The `Equirect` or `Healpix` grid that the maps are on.
        p: The probability that a sample is mirrored.

    Examples:
        >>> import spherize as sz
        >>> ramp = torch.arange(4.0).expand(1, 2, 4)
        >>> RandomMirror(sz.Equirect(2), p=1)(ramp)[0, 0]
        tensor([1., 0., 3., 2.])
    """

    def __init__(self, grid: Grid | str, p: float = 0.5) -> None:
        super().__init__(grid, "mirror", p)


class RandomFlip(Geometric):
    """Swap north and south in a map and its target, by taking z to −z.

    It is called as `RandomRotation` is.

    Args:
        grid: The `Equirect` or `Healpix` grid that the maps are on.
        p: The probability that a sample is flipped.

    Examples:
        >>> import spherize as sz
        >>> map = torch.rand(1, 4, 8)
        >>> torch.equal(RandomFlip(sz.Equirect(4), p=1)(map), map.flip(-2))
        True
    """

    def __init__(self, grid: Grid | str, p: float = 0.5) -> None:
        super().__init__(grid, "flip", p)
