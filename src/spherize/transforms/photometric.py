"""Transforms that change a map's values, and leave its target."""

from abc import abstractmethod

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from spherize.errors import InputError
from spherize.grids import Equirect, Grid
from spherize.transforms.base import Transform


class Photometric(Transform):
    def _changed(self, sides: list[Tensor], random: Generator) -> list[Tensor]:
        if not sides[0].is_floating_point():
            raise InputError(f"{type(self).__name__} takes maps of floats; got {sides[0].dtype}")
        maps = list(sides[0])
        for index in getattr(self.augmentation, self.step).chosen(len(maps), random):
            maps[index] = self._one(maps[index], random)
        return [torch.stack(maps), *sides[1:]]

    @abstractmethod
    def _one(self, map: Tensor, random: Generator) -> Tensor: ...


class ColourJitter(Photometric):
    """Change a photo's gamma γ, saturation s, exposure e and each channel's tint t:

        c = photo^γ,   out = e · t^(1/3) · (mean(c) + s · (c − mean(c)))

    The mean is over red, green and blue, and the result is clipped to run from 0 to 1. Later channels, such
    as depth, and the target stay as they are. It is called as `RandomRotation` is.

    Args:
        grid: The `Equirect` or `Healpix` grid that the photos are on.
        factor: Each of γ, s, e and t is log-uniform between `1 / factor` and `factor`.
        p: The probability that a sample is changed.

    Examples:
        >>> import spherize as sz
        >>> rgbd = torch.full((4, 8, 16), 0.5)
        >>> (ColourJitter(sz.Equirect(8))(rgbd)[:, 0, 0] == 0.5).tolist()
        [False, False, False, True]
    """

    def __init__(self, grid: Grid | str, factor: float = 1.4, p: float = 1.0) -> None:
        super().__init__(grid, "colour", p, factor=factor)

    def _one(self, map: Tensor, random: Generator) -> Tensor:
        if len(map) < 3:
            raise InputError(f"a photo has red, green and blue first; got {len(map)} channel(s)")
        values = map[:3].detach().nan_to_num()
        if values.min() < -0.5 or values.mean() > 8:  # the bright parts of an HDR photo pass 1
            raise InputError("a photo runs from 0 to 1; change its colours before standardising it")
        colours = map.where(map > 0, map.detach())  # a power's slope at 0 may be infinite
        return torch.cat([torch.stack(self.augmentation.colour.channels(colours, random)), map[3:]])


class GaussianBlur(Photometric):
    """Blur an equirect map, around the seam too.

    Missing pixels stay missing, and count in no other. The target stays as it is. It is called as
    `RandomRotation` is.

    Args:
        grid: The `Equirect` grid that the maps are on.
        sigma: The range that the deviation is drawn from, in pixels.
        p: The probability that a sample is blurred.

    Examples:
        >>> import spherize as sz
        >>> spot = torch.zeros(1, 16, 32)
        >>> spot[0, 8, 0] = 1
        >>> GaussianBlur(sz.Equirect(16), sigma=(1, 1))(spot)[0, 8, [-1, 0, 1]]
        tensor([0.0965, 0.1592, 0.0965])
    """

    def __init__(self, grid: Grid | str, sigma: tuple[float, float] = (0.1, 2.0), p: float = 1.0) -> None:
        super().__init__(grid, "blur", p, sigma=sigma)
        if not isinstance(self.grid, Equirect):
            raise InputError(f"blur needs an equirect grid; got {self.grid}")

    def _one(self, map: Tensor, random: Generator) -> Tensor:
        sigma, present = self.augmentation.blur.width(random), ~map.isnan()
        if not (radius := int(4 * sigma + 0.5)):  # where SciPy's filter ends, which the built-in loop uses
            return map
        weights = gaussian_filter1d(np.eye(1, 2 * radius + 1, radius)[0], sigma, mode="constant").tolist()
        if present.all():
            return _filtered(map, weights)
        shares = _filtered(present.to(map.dtype), weights).where(present, 1)
        return (_filtered(map.where(present, 0), weights) / shares).where(present, torch.nan)


def _filtered(map: Tensor, weights: list[float]) -> Tensor:
    """Along the columns, whose ends repeat, and then around the rows."""
    for axis in (-2, -1):
        size, radius = map.shape[axis], len(weights) // 2
        places = torch.arange(-radius, size + radius, device=map.device)
        padded = map.index_select(axis, places % size if axis == -1 else places.clamp(0, size - 1))
        map = torch.zeros_like(map)
        for start, weight in enumerate(weights):
            map.add_(padded.narrow(axis, start, size), alpha=weight)
    return map


class GaussianNoise(Photometric):
    """Add independent noise to every value of a map:

        out = map + mean + sigma · N(0, 1)

    The target stays as it is. It is called as `RandomRotation` is.

    Args:
        grid: The `Equirect` or `Healpix` grid that the maps are on.
        sigma: The range that each sample's deviation is drawn from, in the map's own units.
        mean: The range that each sample's mean is drawn from.
        p: The probability that a sample gets noise.

    Examples:
        >>> import spherize as sz
        >>> noisy = GaussianNoise(sz.Healpix(5), sigma=(2, 2))(torch.zeros(1, 12288))
        >>> round(float(noisy.std()))
        2
    """

    def __init__(
        self,
        grid: Grid | str,
        sigma: tuple[float, float] = (0.0, 0.03),
        mean: tuple[float, float] = (0.0, 0.0),
        p: float = 1.0,
    ) -> None:
        super().__init__(grid, "noise", p, sigma=sigma, mean=mean)

    def _one(self, map: Tensor, random: Generator) -> Tensor:
        return map + torch.from_numpy(self.augmentation.noise.values(map.shape, random)).to(map)
