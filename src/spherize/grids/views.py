"""Flat images of the sphere: a camera's view, and the six views that make a cube.

Columns grow with θ, so that text in a photo reads correctly. Yaw 0 faces the middle of an equirect map
(θ = π); yaw grows rightward and pitch upward.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np

from spherize.errors import InputError
from spherize.grids.equirect import MAX_HEIGHT
from spherize.grids.grid import Floats, Grid, checked_size


class Views(Grid):
    """Square pixels on planes that touch the sphere."""

    @property
    @abstractmethod
    def step(self) -> float:
        """A pixel's side on its plane."""

    @abstractmethod
    def frames(self) -> Floats:
        """Each plane's axes right, down and forward: (planes, 3, 3)."""

    def unit_vectors(self) -> Floats:
        self.require_memory(56, "the directions")
        down, right = self._coordinates(edges=False)
        local = (
            np.stack(np.broadcast_arrays(right, down, 1), axis=-1)
            / np.hypot(np.hypot(right, down), 1)[..., None]
        )
        return (local @ self.frames()[:, None]).reshape(*self.shape, 3)

    def solid_angles(self) -> Floats:
        self.require_memory(32, "the areas")
        down, right = self._coordinates(edges=True)
        from_centre = np.arctan(right * down / np.sqrt(1 + right**2 + down**2))
        return np.broadcast_to(np.diff(np.diff(from_centre, axis=0), axis=1), self.shape).copy()

    def _coordinates(self, edges: bool) -> tuple[Floats, Floats]:
        down, right = ((np.arange(n + edges) - (n + edges - 1) / 2) * self.step for n in self.shape[-2:])
        return down[:, None], right


@dataclass(frozen=True)
class Perspective(Views):
    """What a pinhole camera at the sphere's centre sees. It covers a part of the sphere.

    With H rows and W columns, pixel (y, x) looks along

        forward + s (x + ½ − W/2) right + s (y + ½ − H/2) down,    s = 2 tan(fov / 2) / W

    Args:
        height: The number of rows.
        width: The number of columns.
        fov: The horizontal field of view in degrees, below 180.
        yaw: The degrees to the right of the middle of an equirect map.
        pitch: The degrees above the horizon.

    Examples:
        >>> import spherize as sz
        >>> sz.Perspective(480, 640, fov=60, yaw=90).shape
        (480, 640)
    """

    height: int
    width: int
    fov: float = 90
    yaw: float = 0
    pitch: float = 0

    def __post_init__(self) -> None:
        for name in ("height", "width"):
            object.__setattr__(
                self, name, checked_size(f"a view's {name}", getattr(self, name), MAX_HEIGHT)
            )
        if not all(isinstance(a, Real) and math.isfinite(a) for a in (self.fov, self.yaw, self.pitch)):
            raise InputError("a view's fov, yaw and pitch are each one number of degrees")
        if not 0 < self.fov < 180:
            raise InputError(f"a view's fov lies between 0 and 180 degrees, not {self.fov}")

    def __str__(self) -> str:
        return (
            f"perspective:{self.height}x{self.width},fov={self.fov:g},yaw={self.yaw:g},pitch={self.pitch:g}"
        )

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width)"""
        return self.height, self.width

    @property
    def step(self) -> float:
        return 2 * math.tan(math.radians(self.fov) / 2) / self.width

    @property
    def spacing(self) -> tuple[float, float]:
        return self.step, self.step

    def frames(self) -> Floats:
        return _frame(self.yaw, self.pitch)[None]


@dataclass(frozen=True)
class Cubemap(Views):
    """Six square views of 90° that cover the sphere: front, right, back, left, up and down.

    The front one faces the middle of an equirect map. In an image file the six lie side by side.

    Args:
        side: The number of pixels along a face's side, up to 8,192.

    Examples:
        >>> import spherize as sz
        >>> sz.Cubemap(64).shape
        (6, 64, 64)
    """

    side: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "side", checked_size("a cube's side", self.side, MAX_HEIGHT // 2))

    def __str__(self) -> str:
        return f"cubemap:{self.side}"

    @property
    def shape(self) -> tuple[int, int, int]:
        """(6, side, side)"""
        return 6, self.side, self.side

    @property
    def step(self) -> float:
        return 2 / self.side

    def frames(self) -> Floats:
        aims = ((0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90))
        return np.stack([_frame(*aim) for aim in aims]).round()


def _frame(yaw: float, pitch: float) -> Floats:
    theta, rise = math.radians(yaw + 180), math.radians(pitch)
    level, up = np.array([math.cos(theta), math.sin(theta), 0]), np.array([0.0, 0, 1])
    forward, down = (
        level * math.cos(rise) + up * math.sin(rise),
        level * math.sin(rise) - up * math.cos(rise),
    )
    return np.array([[-level[1], level[0], 0], down, forward])
