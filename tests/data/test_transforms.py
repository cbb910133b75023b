"""The public transforms, against maps whose values say where each pixel came from."""

import pickle

import numpy as np
import pytest
import torch
from scipy.stats import kstest

import spherize as sz
from spherize import transforms as T
from spherize.transforms.augmentation import Augmentation, Blur, Colour, Noise, euler, tilted_rotations

GRIDS = [sz.Equirect(16), sz.Healpix(3)]
GRID = sz.Equirect(4)


def directions(grid, count):
    return grid.directions().movedim(-1, 0).expand(count, -1, *grid.shape)


def poses_of(moved, grid):
    """The matrix that best explains each moved map of directions."""
    own = grid.directions().reshape(-1, 3)
    return torch.linalg.lstsq(own.expand(len(moved), -1, -1), moved.flatten(2).mT).solution


@pytest.mark.parametrize("grid", GRIDS)
def test_a_map_and_its_target_turn_together_by_a_rotation_each(grid):
    maps, pixels = directions(grid, 4), torch.arange(grid.size).view(grid.shape).expand(4, *grid.shape)
    turned, sources = T.RandomRotation(grid)(maps, pixels)
    poses = poses_of(turned, grid)
    torch.testing.assert_close(poses @ poses.mT, torch.eye(3).expand(4, 3, 3), atol=0.03, rtol=0)
    assert (poses.det() > 0.9).all()
    assert torch.pdist(poses.flatten(1)).min() > 0.3
    assert (sources.dtype, sources.shape) == (torch.int64, pixels.shape)
    nearest = grid.directions().reshape(-1, 3)[sources].movedim(-1, 1)
    assert (nearest - turned).norm(dim=1).max() < 0.15
    assert torch.equal(*T.RandomRotation(grid)(maps[0], maps[0]))


def test_rotations_are_uniform_or_keep_their_bounds():
    grid = sz.Equirect(8)

    def heights(**options):
        return poses_of(T.RandomRotation(grid, **options)(directions(grid, 100)), grid)[:, 2, 2].numpy()

    assert kstest(heights(), "uniform", (-1, 2)).pvalue > 0.01
    assert heights(kind="z") == pytest.approx(1)
    assert heights(max_tilt=60).min() == pytest.approx(0.5, abs=0.03)
    assert np.mean(heights(p=0.3) < 0.9999) == pytest.approx(0.3, abs=0.1)
    everywhere = tilted_rotations(180, 2000, np.random.default_rng(0)).reshape(-1, 9)
    assert min(kstest(entry, "uniform", (-1, 2)).pvalue for entry in everywhere.T) > 1e-3


@pytest.mark.parametrize("grid", GRIDS)
def test_mirrors_flips_and_rolls_only_move_pixels(grid):
    maps = directions(grid, 8)
    for transform, signs in ((T.RandomMirror, [-1.0, 1, 1]), (T.RandomFlip, [1.0, 1, -1])):
        expected = (maps.movedim(1, -1) * torch.tensor(signs)).movedim(-1, 1)
        torch.testing.assert_close(transform(grid, p=1)(maps), expected)
        assert torch.equal(transform(grid, p=0)(maps), maps)
    rolled = T.RandomRoll(grid)(maps)
    assert torch.equal(rolled.flatten(2).sort().values, maps.flatten(2).sort().values)
    assert torch.equal(rolled[:, 2], maps[:, 2])
    assert len(rolled.unique(dim=0)) > 2


@pytest.mark.parametrize("grid", GRIDS)
def test_rotate_is_resample_for_each_map(grid):
    maps, poses = torch.rand(3, 2, *grid.shape), euler([[10, 20, 30], [0, 0, 90], [0, 0, 0]])
    expected = torch.stack([sz.resample(m, grid, grid, pose) for m, pose in zip(maps, poses, strict=True)])
    torch.testing.assert_close(T.rotate(maps, grid, torch.tensor(poses)), expected)


def test_classes_and_vectors_stay_even_where_a_batch_is_as_long_as_a_map():
    turn = T.RandomRotation(sz.Healpix(0))
    for maps, target in [
        (torch.rand(12, 1, 12), torch.arange(12)),
        (torch.rand(2, 1, 12), torch.rand(2, 5)),
        (torch.rand(1, 12), 3),
        (torch.rand(1, 12), torch.rand(2)),
    ]:
        assert turn(maps, target)[1] is target


@pytest.mark.parametrize("grid", GRIDS)
def test_missing_pixels_stay_missing_and_spoil_no_gradient(grid):
    south = grid.directions()[..., 2] < 0
    map = torch.ones(3, *grid.shape).masked_fill(south, torch.nan).requires_grad_()
    turned, mask = T.RandomRotation(grid)(map, torch.where(south, 255, 1))
    assert mask.unique().tolist() == [1, 255]
    assert (turned[0].isnan() == (mask == 255)).float().mean() > 0.97
    torch.testing.assert_close(turned.nan_to_num(1), torch.ones_like(turned))
    (gradient,) = torch.autograd.grad(turned.nansum(), map)
    assert float(gradient.sum()) == pytest.approx(int((~turned.isnan()).sum()), rel=1e-4)


def everything(grid):
    return T.Compose(
        [
            *(
                kind(grid, p=1)
                for kind in (T.ColourJitter, T.GaussianBlur, T.GaussianNoise, T.RandomRotation)
            ),
            *(kind(grid, p=1) for kind in (T.RandomRoll, T.RandomMirror, T.RandomFlip)),
            T.RandomTurn(grid, x=(-10, 10)),
        ]
    )


def test_gradients_are_right_and_finite_at_black():
    def augmented(maps):
        torch.manual_seed(1)
        return augment(maps)

    augment = everything(GRID)
    maps = 0.2 + 0.2 * torch.rand(2, 3, 4, 8, dtype=torch.float64)
    assert torch.autograd.gradcheck(augmented, maps.requires_grad_(), fast_mode=True)
    black = torch.zeros(8, 3, 4, 8, requires_grad=True)
    assert torch.autograd.grad(augmented(black).sum(), black)[0].isfinite().all()


def test_torch_s_seed_decides_and_types_are_kept():
    augment, maps, mask = everything(GRID), torch.rand(3, 4, 8), torch.rand(4, 8) > 0.5
    original, results = maps.clone(), []
    for given in ((maps, mask), (maps.numpy(), mask.numpy()), (sz.Map(maps.numpy(), GRID), mask)):
        torch.manual_seed(5)
        results.append(pickle.loads(pickle.dumps(augment))(*given))
        assert list(map(type, results[-1])) == list(map(type, given))
    np.testing.assert_array_equal(results[0][0], results[1][0], strict=True)
    np.testing.assert_array_equal(results[0][0], results[2][0].values, strict=True)
    assert results[0][1].dtype == torch.bool
    assert not torch.equal(augment(maps), results[0][0])
    assert torch.equal(maps, original)


@pytest.mark.parametrize(
    ("transform", "steps"),
    [
        (T.ColourJitter(GRID, p=0.7), Augmentation(colour=Colour(0.7))),
        (T.GaussianBlur(GRID, p=0.7), Augmentation(blur=Blur(0.7))),
        (T.GaussianNoise(GRID, mean=(0, 0.001), p=0.7), Augmentation(noise=Noise(0.7))),
    ],
)
def test_values_change_as_in_a_recipe(transform, steps):
    maps, target = torch.rand(6, 4, 4, 8), torch.rand(6, 1, 4, 8)
    torch.manual_seed(1)
    expected = maps.numpy().copy()
    steps.degrade(expected, np.random.default_rng(int(torch.randint(2**63 - 1, ()))))
    torch.manual_seed(1)
    torch.testing.assert_close(transform(maps, target), (torch.from_numpy(expected), target))
    assert not np.allclose(expected, maps.numpy())


def test_maps_stay_on_their_device(device):
    maps, masks, results = torch.rand(2, 3, 4, 8), torch.randint(3, (2, 4, 8)), []
    for place in ("cpu", device):
        torch.manual_seed(1)
        results.append(everything(GRID)(maps.to(place), masks.to(place)))
    torch.testing.assert_close(results[1], [side.to(device) for side in results[0]])


def test_blur_leaves_gaps_as_they_are():
    map = torch.ones(1, 4, 8)
    map[0, 1, 2] = torch.nan
    torch.testing.assert_close(T.GaussianBlur(GRID, (1, 1))(map), map, equal_nan=True)


def test_random_rotations_leave_no_plans_behind():
    grid = sz.Equirect(16)
    maps, kept = torch.rand(8, 1, 16, 32), []
    for count in (1, 8):
        sz.clear_plans()
        for _ in range(count):
            T.RandomRotation(grid)(maps[:count], maps[:count])
        kept.append(sz.clear_plans())
    assert kept[1] <= kept[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.RandomRotation(sz.Cubemap(4)), "needs an Equirect or a Healpix grid"),
        (lambda: T.RandomRotation(GRID, 30), "max_tilt= bounds"),
        (lambda: T.RandomRotation(GRID, max_tilt=-1), "from 0 to 180"),
        (lambda: T.RandomMirror(GRID, p=2), "<= 1.0 for `p`"),
        (lambda: T.GaussianBlur(sz.Healpix(1)), "needs an equirect grid"),
        (lambda: T.GaussianNoise(GRID, sigma=0.1), "for `sigma`"),
        (lambda: T.Compose(T.RandomRoll(GRID)), "a list of transforms"),
        (lambda: T.RandomRoll(GRID)(torch.ones(4, 8, 3)), r"is \(C, 4, 8\).* got \(4, 8, 3\)"),
        (lambda: T.RandomRoll(GRID)((torch.ones(1, 4, 8), 0)), "got tuple"),
        (lambda: T.RandomRoll(GRID)(torch.ones(1, 4, 8), torch.ones(8, 16)), "or a map on equirect:4"),
        (lambda: T.RandomRoll("healpix:0")(torch.ones(1, 12), torch.arange(48)), "or a map on healpix:0"),
        (lambda: T.RandomRoll(GRID)(torch.ones(2, 1, 4, 8), torch.ones(4, 8)), "as many targets"),
        (lambda: T.RandomRoll(GRID)(torch.ones(1, 4, 8), {"mask": torch.ones(4, 8)}), "stack its maps"),
        (lambda: T.ColourJitter(GRID)(torch.ones(1, 4, 8)), "red, green and blue"),
        (lambda: T.ColourJitter(GRID)(torch.full((3, 4, 8), 200.0)), "runs from 0 to 1"),
        (lambda: T.GaussianNoise(GRID)(torch.ones(1, 4, 8).byte()), "maps of floats"),
        (lambda: T.rotate(torch.ones(1, 4, 8), GRID, 2 * np.eye(3)), "unit vectors"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(sz.InputError, match=message):
        call()
