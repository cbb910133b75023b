import os
import shutil

import numpy as np
import pytest
from scipy.stats import kstest

import spherize as sz
from spherize.data.batches import FixedBatches, TrainingBatches
from spherize.data.cache import ArrayCache
from spherize.data.layouts import open_dataset
from spherize.data.readers import Item, Meshes, PreprocessConfig
from spherize.data.split import split_off
from spherize.transforms.augmentation import (
    MIRROR,
    Augmentation,
    Blur,
    Noise,
    Step,
    Stretch,
    Turn,
    rotations,
)
from spherize.transforms.symmetry import pixel_order, spin_steps

GRID = sz.Equirect(8)


def samples_of(folder, grid=GRID, channels="depth"):
    return open_dataset(folder).prepare(["train"], PreprocessConfig(grid, channels)).splits["train"]


def test_the_cache_is_keyed_on_content_and_options(furniture, tmp_path):
    def entry(path, *reading):
        shelf = ArrayCache(Meshes(PreprocessConfig(*reading)))
        digest = shelf.reader.digest(Item(path))
        return shelf.folder / digest, shelf.array(Item(path), digest)

    chair, mug = (next((furniture / name / "train").iterdir()) for name in ("chair", "mug"))
    path = shutil.copy(chair, tmp_path / "a.off")
    assert entry(chair, GRID, "depth")[0] == entry(path, GRID, "depth")[0]
    readings = [(GRID, "depth"), (GRID, "depth", "y"), (GRID, "rays"), (sz.Equirect(8, 8), "depth")]
    assert len({entry(path, *reading)[0] for reading in readings}) == 4

    before = path.stat()
    path.write_bytes(mug.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    place, _ = entry(path, GRID, "depth")
    for damage in (b"short", bytes(place.stat().st_size), b""):
        place.write_bytes(damage)
        np.testing.assert_array_equal(entry(path, GRID, "depth")[1], sz.project(sz.read_mesh(mug), GRID))


@pytest.mark.parametrize("grid", [GRID, sz.Equirect(7, 9), sz.Healpix(2)], ids=str)
def test_a_grids_own_symmetries_only_move_pixels(grid):
    steps = Augmentation(mirror=Step(0.5), flip=Step(0.5), spin=Step(1))
    directions = grid.unit_vectors().reshape(-1, 3)
    orders = [
        (pose, pixel_order(grid, pose))
        for pose in steps.poses(40, np.random.default_rng(0), spin_steps(grid))
    ]
    assert sum(order is not None for _, order in orders) >= (15 if grid.size == 63 else 40)
    for pose, order in orders:
        if order is not None:
            np.testing.assert_allclose(directions[order], directions @ pose, atol=1e-12)


@pytest.mark.parametrize("grid", [GRID, sz.Equirect(7, 9), sz.Healpix(2)], ids=str)
def test_every_pose_equals_projecting_the_posed_mesh(furniture, grid):
    samples = samples_of(furniture, grid)
    poses = np.stack([np.eye(3), MIRROR, *rotations("so3", 2, np.random.default_rng(0))])
    indices = np.array([40, 3, 35, 70])
    for index, pose, values in zip(indices, poses, samples.maps(indices, poses), strict=True):
        mesh = sz.read_mesh(furniture / samples.name(index))
        np.testing.assert_allclose(
            values, sz.project(sz.Mesh(mesh.vertices @ pose.T, mesh.faces), grid), atol=1e-6
        )


def test_the_validation_split_is_stratified_seeded_and_apart(furniture):
    samples = samples_of(furniture)
    training, validation = split_off(samples, 0.25, seed=1)
    assert np.bincount(validation.labels).tolist() == [4] * 7
    assert sorted([*training.items, *validation.items]) == list(samples.items)
    assert list(split_off(samples, 0.25, seed=1)[1].items) == list(validation.items)
    assert list(split_off(samples, 0.25, seed=2)[1].items) != list(validation.items)
    assert split_off(samples.subset(np.array([0, 1, 16])), 0.01, 0)[1].labels.tolist() == [0]


def test_rotations_are_uniform():
    random = np.random.default_rng(0)
    matrices = rotations("so3", 4000, random)
    np.testing.assert_allclose(matrices @ matrices.mT, np.tile(np.eye(3), (4000, 1, 1)), atol=1e-12)
    # A uniform rotation takes each axis to a uniform point, whose coordinates are uniform on [−1, 1].
    assert min(kstest(entry, "uniform", (-1, 2)).pvalue for entry in matrices.reshape(-1, 9).T) > 1e-3
    about_z = rotations("z", 4000, random)
    np.testing.assert_allclose(about_z[:, 2, 2], 1)
    assert (
        kstest(np.arctan2(about_z[:, 1, 0], about_z[:, 0, 0]), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-3
    )


def test_each_augmentation_keeps_its_probability_and_range():
    random = np.random.default_rng(0)
    turned = Augmentation(turn=Turn(0.15, (0, 0), (0, 0), (0, 45))).poses(4000, random)
    degrees = np.degrees(np.arctan2(turned[:, 1, 0], turned[:, 0, 0]))
    assert (np.mean(degrees != 0), degrees.min(), degrees.max()) == pytest.approx(
        (0.15, 0, 45), abs=0.02, rel=0.01
    )
    scales = np.diagonal(Augmentation(stretch=Stretch(1, 2)).poses(4000, random), axis1=1, axis2=2)
    assert (scales.min(), scales.max()) == pytest.approx((0.5, 2), rel=0.01)

    maps = np.zeros((2, 1, 16, 32), np.float32)
    maps[0, 0, 8, 0] = 1
    Augmentation(blur=Blur(1, (1, 1))).degrade(maps, random)
    assert maps[0, 0, 8, -1] == maps[0, 0, 8, 1] == pytest.approx(np.exp(-0.5) / (2 * np.pi), rel=1e-3)
    Augmentation(noise=Noise(1, (1, 1), (0.03, 0.03))).degrade(maps, random)
    assert (maps[1].mean(), maps[1].std()) == pytest.approx((1, 0.03), abs=0.005)


def test_an_epoch_follows_from_its_number(furniture):
    fixed = FixedBatches(samples_of(furniture), 8, "z", seed=0)
    batches = TrainingBatches(fixed, Augmentation(mirror=Step(0.5)), balance=0)
    first, again, second = (np.concatenate([maps for maps, _ in batches.epoch(n)]) for n in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, second)
    assert np.bincount(np.concatenate([labels for _, labels in batches.epoch(0)])).tolist() == [16] * 7


def test_balancing_evens_out_the_classes(furniture):
    uneven = samples_of(furniture).subset(np.arange(20))
    batches = TrainingBatches(FixedBatches(uneven, 2, "none", 0), Augmentation(), balance=1)
    assert np.bincount(np.concatenate([labels for _, labels in batches.epoch(0)])) == pytest.approx(
        [10, 10], abs=2
    )


def test_a_test_rotation_stays_with_its_sample(furniture):
    samples = samples_of(furniture)
    everything = FixedBatches(samples, 8, "so3", 0).poses(np.arange(10))
    np.testing.assert_array_equal(
        FixedBatches(samples.subset(np.array([7])), 8, "so3", 0).poses([0])[0], everything[7]
    )
    assert len(np.unique(everything[:, 0, 0])) == 10


def test_a_small_data_set_gets_batches_that_batch_norm_can_learn_from(furniture):
    few = samples_of(furniture).subset(np.arange(32))
    batches = TrainingBatches(FixedBatches(few, 32, "none", 0), Augmentation(), balance=0)
    labels = np.stack([labels for _, labels in batches.epoch(0)])
    assert (labels.shape, np.bincount(labels.ravel()).tolist()) == ((8, 8), [32, 32])
    assert not np.array_equal(labels[:4], labels[4:])


def test_a_run_that_began_without_a_least_size_keeps_its_batches(furniture):
    fixed = FixedBatches(samples_of(furniture).subset(np.arange(32)), 32, "none", 0)
    batches = TrainingBatches(fixed, Augmentation(), balance=0, has_min_size=False)
    labels = np.stack([labels for _, labels in batches.epoch(0)])
    assert (labels.shape, np.bincount(labels.ravel()).tolist()) == ((8, 4), [16, 16])
