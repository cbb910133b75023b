"""A folder as a PyTorch data set."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Subset

import spherize as sz
from spherize.data import FolderDataset
from spherize.data.batches import FixedBatches
from spherize.data.layouts import open_dataset
from spherize.recipes.schema import Recipe

GRID = sz.Equirect(8)
FIELDS = np.random.default_rng(0).normal(size=(4, 2, 8, 16)).astype(np.float32)


def saved(folder, arrays):
    folder.mkdir(parents=True)
    for index, array in enumerate(arrays):
        np.save(folder / f"{index}.npy", array)


def test_photos_and_masks_are_their_files_on_the_grid(rooms):
    data = FolderDataset(rooms, "test", GRID, channels="rgb")
    photo, mask = data[-1]
    files = [sz.read_map(max((rooms / "test" / side).iterdir()), GRID) for side in ("images", "masks")]
    assert (len(data), data.grid, data.task, len(list(data))) == (4, GRID, "segmentation", 4)
    np.testing.assert_allclose(photo, files[0].values, atol=0.02)
    np.testing.assert_array_equal(mask, files[1].values[0])
    assert (photo.dtype, mask.dtype) == (torch.float32, torch.int64)
    logits = torch.zeros(1, len(data.classes), 8, 16)
    assert F.cross_entropy(logits, mask[None], ignore_index=255) == pytest.approx(np.log(len(data.classes)))
    photo.zero_()
    assert data[-1][0].any()


def test_meshes_are_projected_and_share_a_recipe_s_cache(furniture):
    data = FolderDataset(furniture, "test", "equirect:8")
    map, label = data[4]
    file = min((furniture / data.classes[label] / "test").iterdir())
    np.testing.assert_array_equal(map, sz.project(sz.read_mesh(file), GRID))
    assert (label.dtype, label.shape, label) == (torch.int64, (), 1)
    assert data.samples.inputs.cache.reader.reading == Recipe(grid="equirect:8").reading()


def test_a_split_has_the_classes_of_the_whole_folder(tmp_path):
    for name in ("train/a", "train/b", "train/c", "test/c"):
        saved(tmp_path / "classes" / name, FIELDS[:1])
    test = FolderDataset(tmp_path / "classes", "test")
    assert (test.classes, test[0][1], test.grid) == (["a", "b", "c"], 2, GRID)

    for split, labels in (("train", [0, 3]), ("val", [1, 255])):
        saved(tmp_path / "dense" / split / "images", FIELDS[:1])
        saved(tmp_path / "dense" / split / "masks", [np.resize(np.uint8(labels), (8, 16))])
    val = FolderDataset(tmp_path / "dense", "val")
    assert (val.classes, val[0][1].unique().tolist()) == (["0", "1", "2", "3"], [1, 255])


def test_numbers_and_fields_are_float32_and_a_folder_without_splits_is_train(tmp_path):
    saved(tmp_path / "table" / "maps", FIELDS)
    (tmp_path / "table" / "targets.csv").write_text("file,mass,age\n2.npy,1.5,7\n0.npy,2,8\n")
    table = FolderDataset(tmp_path / "table")
    torch.testing.assert_close(table[0], (torch.from_numpy(FIELDS[2]), torch.tensor([1.5, 7])))
    assert (len(table), table.classes) == (2, ["mass", "age"])

    saved(tmp_path / "pairs" / "images", FIELDS)
    saved(tmp_path / "pairs" / "targets", np.where(FIELDS > 1, -9, FIELDS)[:, :1])
    target = FolderDataset(tmp_path / "pairs", missing=[-9])[1][1]
    np.testing.assert_array_equal(target, np.where(FIELDS > 1, np.nan, FIELDS)[1, :1], strict=True)


def test_workers_get_a_copy_and_differ_in_their_chance(rooms):
    data = FolderDataset(rooms, "test", GRID, transform=sz.transforms.RandomRotation(GRID))
    loader = DataLoader(Subset(pickle.loads(pickle.dumps(data)), [0] * 4), 2, num_workers=2)
    photos = torch.cat([photos for photos, _ in loader])
    assert len(photos.unique(dim=0)) == 4


def test_it_trains_as_its_folder_does_on_its_own_grid(rooms):
    def batch(data):
        dataset = open_dataset(data)
        samples = dataset.prepare(["train"], Recipe(grid="equirect:8", channels="rgbd").reading())
        return FixedBatches(samples.splits["train"], 2, "none", 0).batch(np.array([0, 1]))

    data = FolderDataset(rooms, grid=GRID)
    opened = open_dataset({"train": data, "test": rooms})
    assert (opened.default_recipe, opened.overrides()["grid"]) == ("photo-masks", "equirect:8")
    np.testing.assert_equal(batch(data), batch(rooms))
    np.testing.assert_equal(batch(Subset(Subset(data, [5, 1, 0]), [2, 1])), batch(rooms))
    dark = FolderDataset(rooms, grid=GRID, transform=lambda photo, mask: (photo / 2, mask))
    np.testing.assert_equal(batch(dark)[0], batch(rooms)[0] / 2)


def test_bad_files_and_options_are_named(tmp_path):
    for name in "ab":
        saved(tmp_path / name, FIELDS)
    with pytest.raises(sz.InputError, match="has no split 'test', only train"):
        FolderDataset(tmp_path, "test")
    with pytest.raises(sz.InputError, match="order is one of"):
        FolderDataset(tmp_path, order="RINGS")
    (tmp_path / "b" / "3.npy").write_bytes(b"cut")
    with pytest.raises(sz.InputError, match=r"3\.npy"):
        FolderDataset(tmp_path)
    assert len(FolderDataset(tmp_path, skip_bad=True)) == 7
