import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import healpy
import numpy as np
import pytest
import torch
from references import assert_relative
from scipy.spatial.transform import Rotation

import spherize as sz
from spherize.resampling import plans

TURN = Rotation.from_euler("zyx", [40, 65, -20], degrees=True).as_matrix()
VIEW = sz.Perspective(60, 80, fov=100, yaw=170, pitch=70)  # it holds the seam and a pole
GRIDS = [
    sz.Equirect(64),
    sz.Equirect(65, poles=True),
    sz.Equirect(63, 125),
    sz.Healpix(5),
    sz.Cubemap(40),
    VIEW,
]
COARSE = [sz.Equirect(16), sz.Equirect(19, 37), sz.Equirect(17, poles=True), sz.Healpix(3), sz.Cubemap(10)]
COARSE.append(sz.Perspective(16, 16, fov=80, pitch=-85))


def smooth(grid, rotation=None):
    x, y, z = (
        grid.directions(torch.float64) @ torch.tensor(np.eye(3) if rotation is None else rotation)
    ).unbind(-1)
    return torch.stack([x + y * z, (2 * y).sin() - z, x * y + z * z])


@pytest.mark.parametrize("rotation", [None, TURN], ids=["still", "turned"])
@pytest.mark.parametrize(("source", "target"), [*product(GRIDS, GRIDS + COARSE)], ids=str)
def test_a_smooth_function_survives(source, target, rotation, device):
    y = sz.resample(smooth(source).float().to(device), source, target, rotation).cpu()
    errors = (y - smooth(target, rotation)).abs()
    if source == VIEW:  # away from its edges
        seen = target.unit_vectors() @ (np.eye(3) if rotation is None else rotation) @ VIEW.frames()[0].T
        margin = (
            np.maximum(np.abs(seen[..., 0]) / 40, np.abs(seen[..., 1]) / 30)
            / VIEW.step
            / seen[..., 2].clip(1e-9)
        )
        assert y[:, margin > 1.5].isnan().all()
        errors = errors[:, margin < 0.7]
    # Linear interpolation errs by h²/8 of the curvature, up to 4, along each axis; a mean by h²/24.
    bound = 1.2 * max(source.spacing) ** 2 + 0.7 * max(target.spacing) ** 2
    if isinstance(target, sz.Healpix) and target.size < source.size:
        bound += 0.1 * max(
            target.spacing
        )  # where the belt meets a cap, a pixel's centroid is off its centre
    if isinstance(source, sz.Healpix):
        bound += 0.4 * max(source.spacing)  # the first ring has only four pixels
    assert float(errors.max() if errors.numel() else 0) < bound


def test_healpix_equals_healpy():
    source, target, values = sz.Healpix(3), sz.Equirect(97, 191), np.random.default_rng(0).normal(size=768)
    angles = healpy.vec2ang(target.unit_vectors().reshape(-1, 3) @ TURN)
    linear, nearest = (
        sz.resample(values, source, target, TURN, mode).ravel() for mode in ("linear", "nearest")
    )
    np.testing.assert_allclose(linear, healpy.get_interp_val(values, *angles, nest=True), atol=1e-5)
    np.testing.assert_array_equal(nearest, values[healpy.ang2pix(8, *angles, nest=True)])
    coarse = healpy.ud_grade(values, 2, order_in="NEST")
    np.testing.assert_allclose(sz.resample(values, source, sz.Healpix(1)), coarse)


def test_views_face_as_documented():
    def looks(grid, *index):
        return grid.unit_vectors()[index].round(6).tolist()

    cube = sz.Cubemap(1)
    assert [looks(cube, face, 0, 0) for face in range(6)] == [
        [-1, 0, 0],
        [0, -1, 0],
        [1, 0, 0],
        [0, 1, 0],
        [0, 0, 1],
        [0, 0, -1],
    ]
    assert looks(sz.Perspective(1, 1, yaw=90), 0, 0) == [0, -1, 0]
    x, y, z = sz.Perspective(2, 2).unit_vectors()[0, 1]
    assert (x < 0, y < 0, z > 0) == (True, True, True)  # right is further east, and row 0 is up
    front, up, down = sz.Cubemap(64).unit_vectors()[[0, 4, 5]]
    assert np.abs(front[0] - up[-1]).max() < 0.03 > np.abs(front[-1] - down[0]).max()
    assert sz.Cubemap(5).areas().sum() == pytest.approx(4 * np.pi)


@pytest.mark.parametrize("rotation", [None, TURN], ids=["still", "turned"])
@pytest.mark.parametrize("target", COARSE, ids=str)
@pytest.mark.parametrize(
    "source", [sz.Equirect(256), sz.Equirect(250, 510), sz.Cubemap(128), sz.Healpix(7)], ids=str
)
def test_fine_stripes_shrink_to_their_mean(source, target, rotation):
    stripes = (torch.arange(source.size) % 2).float().view(source.shape)
    assert (sz.resample(stripes, source, target, rotation) - 0.5).abs().max() < 0.07


def test_shrinking_by_a_whole_factor_takes_the_mean_of_each_block():
    x = torch.rand(2, 24, 48)
    assert_relative(
        sz.resample(x, sz.Equirect(24), sz.Equirect(12, 16)), torch.nn.functional.avg_pool2d(x, (2, 3))
    )


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.bool, torch.int16])
@pytest.mark.parametrize(("source", "target"), [*product(GRIDS[2:5], [GRIDS[0], *COARSE[3:]])], ids=str)
def test_labels_are_never_blended(source, target, dtype, device):
    labels = (smooth(source)[0] > 0).to(dtype) * torch.tensor(100).to(dtype)
    y = sz.resample(labels.to(device), source, target, TURN).cpu()
    assert y.dtype == dtype
    assert torch.isin(y.long(), labels.long()).all()
    truth = smooth(target, TURN)[0]
    assert torch.equal(y.bool()[truth.abs() > 0.1], (truth > 0)[truth.abs() > 0.1])


@pytest.mark.parametrize(("source", "target"), [*product(GRIDS[2:5], [sz.Equirect(90), *COARSE])], ids=str)
def test_missing_values_do_not_leak(source, target):
    x = torch.full((2, *source.shape), 7.0)
    x[0, source.directions()[..., 0] > 0] = torch.nan
    x[1].view(-1)[::37] = torch.nan
    x.requires_grad_()
    y, side = sz.resample(x, source, target), target.directions()[..., 0]
    assert torch.allclose(y[y.isfinite()], torch.tensor(7.0))
    assert y[0, side < -0.05].isfinite().all()
    assert y[0, side > 0.2].isnan().all()
    assert y[1].isnan().float().mean() < 0.04
    y.nansum().backward()
    assert x.grad.isfinite().all()


def test_a_turn_by_whole_columns_is_a_roll():
    grid, x = sz.Equirect(16), torch.randn(16, 32)
    x[5, 7] = torch.nan
    turned = sz.resample(x, grid, grid, Rotation.from_euler("z", 90, degrees=True).as_matrix())
    torch.testing.assert_close(turned, x.roll(8, 1), equal_nan=True, rtol=0, atol=0)


@pytest.mark.parametrize("target", [sz.Healpix(1), sz.Cubemap(1), sz.Equirect(2)], ids=str)
def test_gradients(target):
    x = torch.randn(2, 8, 16, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: sz.resample(x, sz.Equirect(8), target), x, fast_mode=True)


@pytest.mark.parametrize("target", [sz.Cubemap(20), sz.Cubemap(4)], ids=str)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 19])
def test_any_layout_and_type_gives_the_same(target, channels, device):
    source, x = sz.Equirect(32), torch.randint(256, (2, channels, 32, 64), device=device).double()
    expected = sz.resample(x, source, target)
    for maps in (x, x.contiguous(memory_format=torch.channels_last)):
        for dtype, tolerance in ((torch.float32, 1e-6), (torch.bfloat16, 1e-2), (torch.uint8, 1e-2)):
            y = sz.resample(maps.to(dtype), source, target, mode="linear")
            assert y.dtype == dtype
            assert_relative(y, expected, tolerance)
    flipped = x.cpu().numpy().astype(">f4")[::-1]
    assert_relative(torch.from_numpy(sz.resample(flipped, source, target)).flip(0), expected.cpu())
    assert sz.resample(x[:0], source, target).shape == (0, channels, *target.shape)


@pytest.mark.parametrize("target", [*GRIDS, COARSE[3]], ids=str)
def test_blocks_give_the_same(target, monkeypatch):
    x = smooth(GRIDS[0]).requires_grad_()
    expected = sz.resample(x, GRIDS[0], target, TURN)
    monkeypatch.setattr(plans, "KEPT_POINTS", 0)
    monkeypatch.setattr(plans, "BLOCK_POINTS", 1000)
    y = sz.resample(x, GRIDS[0], target, TURN)
    assert torch.equal(y, expected)
    assert_relative(*(torch.autograd.grad(z.square().sum(), x)[0] for z in (y, expected)))


def total(_=None):
    return float(sz.resample(np.ones((64, 128), np.float32), GRIDS[0], GRIDS[3]).sum())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_workers(two_threads):
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(16))) == pytest.approx([12288] * 16)
    loader = torch.utils.data.DataLoader(
        range(2),
        num_workers=1,
        collate_fn=total,
        multiprocessing_context=multiprocessing.get_context("fork"),
    )
    assert list(loader) == pytest.approx([12288] * 2)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maps": torch.ones(8, 16, 3)}, "channels first"),
        ({"rotation": 2 * np.eye(3)}, "3×3"),
        ({"rotation": "z"}, "3×3"),
        ({"mode": "cubic"}, "or 'nearest'"),
        ({"maps": torch.ones(8, 16, dtype=torch.int64), "mode": "linear"}, "cannot be blended"),
        ({"target": 64}, "expected a grid"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(sz.InputError, match=message):
        sz.resample(
            **{"maps": torch.ones(8, 16), "source": sz.Equirect(8), "target": sz.Healpix(1)} | options
        )


def test_a_sky_keeps_its_mean_over_many_levels():
    sky = torch.full((12 * 4**10,), 0.1)
    torch.testing.assert_close(sz.resample(sky, sz.Healpix(10), sz.Healpix(0)), sky[:12], rtol=1e-4, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", [sz.Healpix(1), sz.Equirect(16)], ids=str)
def test_unseen_is_missing(dtype, target):
    sky = np.full(192, 2, dtype)
    sky[::5] = np.float32(healpy.UNSEEN)
    result = sz.resample(sky, sz.Healpix(2), target)
    np.testing.assert_array_equal(
        result, sz.resample(np.where(sky < 0, np.nan, sky), sz.Healpix(2), target)
    )
    assert np.nanmean(result) == pytest.approx(2)
