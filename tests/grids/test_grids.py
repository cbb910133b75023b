import math

import healpy
import numpy as np
import pytest
import torch

import spherize as sz
from spherize.grids import parse_grid
from spherize.grids.healpix import base_faces


def test_equirect_pixels_lie_at_half_steps():
    directions = sz.Equirect(3, 5).directions(torch.float64)
    phi, theta = 0.5 * math.pi / 3, 3.5 * 2 * math.pi / 5
    expected = [math.cos(theta) * math.sin(phi), math.sin(theta) * math.sin(phi), math.cos(phi)]
    assert directions.shape == (3, 5, 3)
    assert directions[0, 3].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "grid", [sz.Equirect(1), sz.Equirect(64), sz.Equirect(7, 9), sz.Healpix(0), sz.Healpix(4)]
)
def test_areas_cover_the_sphere(grid):
    assert grid.areas().shape == grid.shape
    assert grid.areas(torch.float64).sum().item() == pytest.approx(4 * math.pi)
    assert parse_grid(str(grid)) == grid


def test_equirect_areas_shrink_toward_the_poles():
    caps = sz.Equirect(3).areas().sum(1)
    assert caps.tolist() == pytest.approx([math.pi, 2 * math.pi, math.pi])


@pytest.mark.parametrize("level", range(8))
def test_healpix_equals_healpy(level):
    grid = sz.Healpix(level)
    pixels = np.arange(grid.size)
    np.testing.assert_allclose(
        grid.unit_vectors().T, healpy.pix2vec(grid.nside, pixels, nest=True), atol=1e-14
    )
    np.testing.assert_array_equal(
        grid.neighbours().T, healpy.get_all_neighbours(grid.nside, pixels, nest=True)
    )
    np.testing.assert_array_equal(grid.to_ring(pixels), healpy.ring2nest(grid.nside, pixels))
    np.testing.assert_array_equal(
        grid.to_nested(torch.tensor(pixels)), healpy.nest2ring(grid.nside, pixels)
    )


def test_base_faces_equal_healpy():
    directions = np.random.default_rng(0).normal(size=(5000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    np.testing.assert_array_equal(base_faces(directions), healpy.vec2pix(1, *directions.T, nest=True))


@pytest.mark.parametrize(
    "text", ["equirect", "equirect:0", "equirect:99999", "equirect:1.5", "healpix:32", "cube:3", ""]
)
def test_bad_grids_are_refused(text):
    with pytest.raises(sz.InputError):
        parse_grid(text)
