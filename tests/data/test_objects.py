"""Tensors, data sets and simulators, opened as a folder is."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import spherize as sz
from spherize.data.batches import FixedBatches, TrainingBatches
from spherize.data.layouts import open_dataset
from spherize.data.readers import PreprocessConfig
from spherize.data.split import split_off
from spherize.grids import parse_grid
from spherize.io.maps.map import Options
from spherize.transforms.augmentation import Augmentation, Step

GRID = sz.Equirect(4)
MAPS = torch.randn(20, 2, 4, 8, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(20) % 3
MASKS = (MAPS[:, 0] > 0).long()
UNCHANGED = Augmentation()


def prepared(data, reading=None, **options):
    dataset = open_dataset(data, **options)
    keys = dataset.defaults()
    usual = PreprocessConfig(parse_grid(keys["grid"]), keys["channels"])
    return dataset.prepare(dataset.split_names, usual._replace(**reading or {}))


def everything(samples):
    return [np.concatenate(side) for side in zip(*FixedBatches(samples, 8, "none", 0), strict=True)]


def epoch(samples, number, rotations="none", augment=UNCHANGED, seed=0, **ranks):
    batches = TrainingBatches(FixedBatches(samples, 8, rotations, seed), augment, 0.0, **ranks)
    return [np.concatenate(side) for side in zip(*batches.epoch(number), strict=True)]


def as_set(maps):
    return {map.tobytes() for map in maps}


@pytest.mark.parametrize(
    ("targets", "task", "recipe", "outputs", "expected"),
    [
        (LABELS, "classification", "fields", 3, LABELS),
        (LABELS > 0, "classification", "fields", 2, (LABELS > 0).long()),
        (LABELS / 2, "regression", "field-numbers", 1, LABELS.double()[:, None] / 2),
        (MAPS[:, 0, 0, :3], "regression", "field-numbers", 3, MAPS[:, 0, 0, :3].double()),
        (MASKS, "segmentation", "field-masks", 2, MASKS[:, None].byte()),
        (MASKS[:, None].bool(), "segmentation", "field-masks", 2, MASKS[:, None].byte()),
        (MAPS[:, 1].double(), "map regression", "field-targets", 1, MAPS[:, 1:]),
        (MAPS, "map regression", "field-targets", 2, MAPS),
    ],
)
def test_the_target_tells_the_task(targets, task, recipe, outputs, expected):
    listed = list(zip(MAPS, targets, strict=True))
    for data in ((MAPS, targets), (MAPS.numpy(), targets.numpy()), TensorDataset(MAPS, targets), listed):
        dataset, ready = open_dataset(data), prepared(data)
        assert (dataset.task, dataset.default_recipe, len(ready.outputs)) == (task, recipe, outputs)
        assert dataset.defaults() == {"channels": "fields:2", "grid": "equirect:4"}
        maps, found = everything(ready.splits["train"])
        np.testing.assert_array_equal(maps, MAPS.numpy(), strict=True)
        np.testing.assert_array_equal(found, expected.numpy(), strict=True)


def test_tensors_give_the_batches_of_the_same_maps_in_a_folder(tmp_path):
    for side, values in (("images", MAPS), ("masks", MASKS.byte())):
        (tmp_path / side).mkdir()
        for index, map in enumerate(values):
            np.save(tmp_path / side / f"{index:02}.npy", map.numpy())
    original, augment = MAPS.clone(), Augmentation(mirror=Step(0.5), spin=Step(1))
    for rotations in ("none", "so3"):
        folder, *others = (
            epoch(prepared(data).splits["train"], 1, rotations, augment)
            for data in (tmp_path, (MAPS, MASKS), list(zip(MAPS, MASKS, strict=True)))
        )
        for other in others:
            np.testing.assert_equal(other, folder)
    assert torch.equal(MAPS, original)


@pytest.mark.parametrize(
    ("shape", "options", "grid"),
    [
        ((4, 8), {}, "equirect:4"),
        ((48,), {}, "healpix:1"),
        ((5, 48), {}, "healpix:1"),
        ((24, 48), {"grid": "healpix:1"}, "healpix:1"),
        ((24, 48), {"default_grid": sz.Equirect(24)}, "equirect:24"),
        ((1, 4, 8), {"default_grid": sz.Healpix(1)}, "equirect:4"),
        ((1, 5, 7), {"grid": sz.Equirect(5, 7)}, "equirect:5x7"),
    ],
)
def test_the_grid_is_named_or_the_only_one_that_fits(shape, options, grid):
    assert open_dataset((torch.zeros(20, *shape), LABELS), **options).defaults()["grid"] == grid


def test_values_are_read_as_a_file_s_would_be():
    sky, grid = torch.arange(48.0).repeat(20, 1, 1), sz.Healpix(1)
    sky[:, 0, :2] = torch.tensor([-1.6375e30, torch.inf])
    maps = everything(prepared((sky, LABELS), {"options": Options("ring")}).splits["train"])[0]
    np.testing.assert_array_equal(grid.to_ring(maps)[0, 0], [np.nan, np.nan, *range(2, 48)])

    photos = torch.full((20, 3, 8, 16), 51, dtype=torch.uint8)
    assert open_dataset((photos / 255, LABELS)).defaults()["channels"] == "rgb"
    assert open_dataset((photos * 1.0, LABELS)).defaults()["channels"] == "fields:3"
    masks = torch.tensor([0, 1, -1, -1]).repeat_interleave(2)[:, None].expand(20, 8, 16)
    maps, found = everything(prepared((photos, masks), {"grid": GRID, "ignore": -1}).splits["train"])
    np.testing.assert_allclose(maps, np.full((20, 3, 4, 8), 0.2), rtol=1e-6)
    assert found[0, 0, :, 0].tolist() == [0, 1, 255, 255]


def test_a_dict_has_the_classes_of_its_training_split():
    named = TensorDataset(MAPS, LABELS)
    named.classes = ["a", "b", "c", "d"]
    ready = prepared({"test": (MAPS[:2], [0, 0]), "validation": Subset(named, [5, 4]), "train": named})
    assert list(ready.splits) == ["train", "val", "test"]
    assert ready.outputs == named.classes
    np.testing.assert_equal(everything(ready.splits["val"]), [MAPS[[5, 4]].numpy(), [2, 1]])


def test_other_data_has_another_digest():
    variants = (MAPS, LABELS), (MAPS.clone(), LABELS), (MAPS + 1, LABELS), (MAPS, LABELS.flip(0))
    first, *others = (prepared(data).digest for data in variants)
    assert [other == first for other in others] == [True, False, False]


class Simulator(Dataset):
    """The target is the map's first value. One buffer serves every sample."""

    def __init__(self, draw):
        self.draw, self.buffer = draw, np.zeros((1, 4, 8), np.float32)

    def __len__(self):
        return 20

    def __getitem__(self, index):
        self.buffer[:] = [self.draw() for _ in range(8)]
        return self.buffer, float(self.buffer.flat[0])


class Stream(IterableDataset):
    def __init__(self, samples):
        self.samples = samples

    def __iter__(self):
        return iter(self.samples())


class SizedStream(Stream):
    def __len__(self):
        return 20


GLOBAL_DRAWS = [lambda: torch.rand(()).item(), np.random.rand, random.random]


@pytest.mark.parametrize("draw", [*GLOBAL_DRAWS, np.random.default_rng(0).random])
@pytest.mark.parametrize("streams", [False, True])
def test_a_simulator_trains_on_fresh_samples_and_holds_out_fixed_ones(draw, streams):
    simulator = Simulator(draw)
    data = SizedStream(lambda: iter(lambda: simulator[0], None)) if streams else simulator
    ready = prepared({"train": data, "test": data})
    training, validation = split_off(ready.splits["train"], 0.2, 0)
    drawn = [
        epoch(training, 0),
        epoch(training, 1),
        everything(validation),
        everything(ready.splits["test"]),
    ]
    for maps, targets in drawn:
        np.testing.assert_array_equal(maps[:, 0, 0, :1], targets)
    assert len(as_set(np.concatenate([maps for maps, _ in drawn]))) == sum(len(maps) for maps, _ in drawn)
    np.testing.assert_equal([everything(validation), everything(ready.splits["test"])], drawn[2:])
    assert prepared({"train": data, "test": data}).digest == ready.digest


@pytest.mark.parametrize("draw", GLOBAL_DRAWS)
def test_the_seed_decides_a_simulator_s_samples_and_the_caller_s_generators_stay(draw):
    def seed_all():
        torch.manual_seed(1), np.random.seed(1), random.seed(1)  # noqa: NPY002

    seed_all()
    expected = draw()
    seed_all()
    first, again, other = (epoch(prepared(Simulator(draw)).splits["train"], 3, seed=s) for s in (0, 0, 1))
    assert draw() == expected
    np.testing.assert_equal(first, again)
    assert as_set(first[0]).isdisjoint(as_set(other[0]))


def test_a_stream_that_repeats_never_trains_on_what_is_held_out():
    def halves():
        return split_off(prepared(Stream(lambda: zip(MAPS, LABELS, strict=True))).splits["train"], 0.2, 0)

    training, validation = halves()
    trained, held = as_set(epoch(training, 0)[0]), as_set(everything(validation)[0])
    assert (len(held), len(trained), trained | held) == (3, 17, as_set(MAPS.numpy()))
    shares = [epoch(halves()[0], 0, rank=rank, ranks=2)[0][:4] for rank in (0, 1)]
    assert len(as_set(np.concatenate(shares))) == 8


def test_an_endless_stream_has_epochs_of_a_stated_length(capsys, monkeypatch):
    monkeypatch.setattr("spherize.data.torch_datasets.STREAM_LENGTH", 30)
    simulator = Simulator(random.random)
    assert len(prepared(Stream(lambda: iter(lambda: simulator[0], None))).splits["train"]) == 30
    assert "30 samples count as all of it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (MAPS, "data is a folder, a pair"),
        ((pair for pair in ()), "got generator"),
        (DataLoader(TensorDataset(MAPS, LABELS)), r"give its \.dataset"),
        ({"training set": (MAPS, LABELS)}, "has the keys 'train'"),
        ([], "has no samples"),
        ((MAPS, LABELS[:5]), "one row for each sample"),
        (TensorDataset(MAPS), "a pair .* got a tuple of 1"),
        ((MAPS, ["cat"] * 20), "a target is a tensor or an array of real numbers"),
        ((torch.zeros(20, 24, 48), LABELS), "fit both equirect:24 and healpix:1"),
        ((torch.zeros(20, 1, 5, 7), LABELS), "does not tell their grid"),
        ((torch.zeros(20, 4, 8, 3), LABELS), "put their channels first"),
        ((MAPS, MAPS.long()), "a map of integers"),
        ((MAPS, LABELS - 1), "has the label -1"),
        ((MAPS, LABELS * 10**9), "give them as floats"),
        ((MAPS, LABELS * 0), "only the class 0"),
        ((MAPS, MASKS * 300), "has the label 300"),
        ((MAPS, MASKS * 0 + 255), "nothing to learn"),
        ((MAPS, MAPS * torch.nan), "nothing to learn"),
        ((MAPS, LABELS / 0), "NaN or infinite"),
        ({"train": (MAPS, LABELS), "test": (MAPS, LABELS + 1)}, "tensors of test: has the label 3"),
        ({"train": (MAPS, LABELS), "val": (MAPS, LABELS / 1)}, "those of val for regression"),
        ({"train": (MAPS, LABELS), "val": (MAPS[:, :1], LABELS)}, "have 1 channel"),
        ([(MAPS[0], 0), (MAPS[0], 1), (MAPS[0, :1], 1)], r"sample 2: has the shapes \(1, 4, 8\)"),
        ([(MAPS[0], 0), (MAPS[0], 1), (MAPS[0], 0.5)], "sample 2: has a target of floats"),
        (SizedStream(lambda: zip(MAPS[:9], LABELS, strict=False)), "ended early"),
    ],
)
def test_bad_data_is_refused_with_its_cause(data, message):
    with pytest.raises(sz.InputError, match=message):
        prepared(data)
