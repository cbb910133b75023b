"""Random changes to training samples. Poses move the shape itself; the rest changes its map."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from numpy.random import Generator
from numpy.typing import ArrayLike

from spherize.grids.grid import Float32Array, Floats

Rotations = Literal["none", "z", "so3"]
Probability = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1000)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
MIRROR = np.diag([-1.0, 1.0, 1.0])


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """A change that each sample gets with some probability. A pair of numbers is a uniform range."""

    probability: Probability = 0.0

    def chosen(self, count: int, random: Generator) -> list[int]:
        if not self.probability:
            return []
        return np.flatnonzero(random.random(count) < self.probability).tolist()


class Turn(Step, frozen=True):
    """About x, then y, then z, in degrees."""

    x: tuple[Degrees, Degrees] = (0, 15)
    y: tuple[Degrees, Degrees] = (0, 15)
    z: tuple[Degrees, Degrees] = (0, 45)


class Stretch(Step, frozen=True):
    """Along each axis apart, by up to `factor` or its inverse."""

    factor: Annotated[float, Meta(ge=1, le=100)] = 1.15


class Blur(Step, frozen=True):
    """Gaussian, in pixels of an equirect map."""

    sigma: tuple[Amount, Amount] = (0.1, 2)

    def width(self, random: Generator) -> float:
        return _within(self.sigma, random)


class Noise(Step, frozen=True):
    """Gaussian, in the map's own units."""

    mean: tuple[float, float] = (0, 0.001)
    sigma: tuple[Amount, Amount] = (0, 0.03)

    def values(self, shape: tuple[int, ...], random: Generator) -> Float32Array:
        mean, sigma = _within(self.mean, random), _within(self.sigma, random)
        return mean + sigma * random.standard_normal(shape, np.float32)


class Colour(Step, frozen=True):
    """A photo's exposure, gamma and saturation change by up to `factor`, and its tint by less."""

    factor: Annotated[float, Meta(ge=1, le=10)] = 1.4

    def channels(self, photo: Any, random: Generator) -> list[Any]:
        """The new red, green and blue of a photo (C, ...), which is an array or a tensor."""
        exposure, gamma, saturation, *tint = (self.factor ** random.uniform(-1, 1, 6)).tolist()
        colours = photo[:3].clip(0) ** gamma
        grey = colours.mean(0)
        return [
            (values * (exposure * share ** (1 / 3))).clip(0, 1)
            for values, share in zip(grey + saturation * (colours - grey), tint, strict=True)
        ]


class Augmentation(Struct, frozen=True, forbid_unknown_fields=True):
    mirror: Step = Step()
    flip: Step = Step()
    spin: Step = Step()
    colour: Colour = Colour()
    stretch: Stretch = Stretch()
    turn: Turn = Turn()
    blur: Blur = Blur()
    noise: Noise = Noise()

    def poses(self, count: int, random: Generator, spin_steps: int = 4) -> Floats:
        """Matrices (count, 3, 3) that mirror, stretch, turn, flip, and spin by some of those steps."""
        poses = rotations("none", count, random)
        poses[self.mirror.chosen(count, random)] = MIRROR
        if chosen := self.stretch.chosen(count, random):
            poses[chosen] *= self.stretch.factor ** random.uniform(-1, 1, (len(chosen), 3, 1))
        if chosen := self.turn.chosen(count, random):
            low, high = np.sort([self.turn.x, self.turn.y, self.turn.z]).T
            poses[chosen] = euler(random.uniform(low, high, (len(chosen), 3))) @ poses[chosen]
        poses[self.flip.chosen(count, random), 2] *= -1
        if chosen := self.spin.chosen(count, random):
            degrees = random.integers(spin_steps, size=(len(chosen), 1)) * [0, 0, 360 / spin_steps]
            poses[chosen] = euler(degrees) @ poses[chosen]
        return poses

    def degrade(self, maps: Float32Array, random: Generator) -> None:
        """Change the colours of maps (B, C, ...), blur them and add noise, in place."""
        for index in self.colour.chosen(len(maps), random):
            maps[index, 0], maps[index, 1], maps[index, 2] = self.colour.channels(maps[index], random)
        for index in self.blur.chosen(len(maps), random):
            from scipy.ndimage import gaussian_filter

            sigma = self.blur.width(random)
            maps[index] = gaussian_filter(maps[index], sigma, mode=("nearest", "wrap"), axes=(1, 2))
        for index in self.noise.chosen(len(maps), random):
            maps[index] += self.noise.values(maps[index].shape, random)


def rotations(kind: Rotations, count: int, random: Generator) -> Floats:
    """Matrices (count, 3, 3): the identity, uniform about z, or uniform on SO(3)."""
    if kind == "none":
        return np.tile(np.eye(3), (count, 1, 1))
    angles = random.uniform(0, 360, (count, 3))
    if kind == "z":
        return euler(angles * [0, 0, 1])
    # Turns about x and z are uniform; the one between them needs a density of cos, to even out the poles.
    angles[:, 1] = np.degrees(np.arcsin(random.uniform(-1, 1, count)))
    return euler(angles)


def tilted_rotations(max_tilt: float, count: int, random: Generator) -> Floats:
    """Matrices (count, 3, 3), uniform among those that move the z axis by at most that many degrees."""
    tilts = np.degrees(np.arccos(random.uniform(np.cos(np.radians(max_tilt)), 1, (count, 1))))
    return rotations("z", count, random) @ euler(tilts * [1, 0, 0]) @ rotations("z", count, random)


def _within(span: tuple[float, float], random: Generator) -> float:
    return random.uniform(min(span), max(span))


def euler(degrees: ArrayLike) -> Floats:
    from scipy.spatial.transform import Rotation

    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
