import json
import shutil

import healpy
import numpy as np
import pytest
import torch
from PIL import Image
from references import CUBE_FACES, CUBE_VERTICES

import spherize as sz
from spherize.data.layouts import open_dataset
from spherize.inference.building import build_model
from spherize.io.shapes.off import format_off
from spherize.recipes.schema import Recipe

CLEAN = "file,mass,tilt é,split\na.off,1.5,-2e3,train\nsub/b c.off,1234.5,0,test\n"


def table(folder, content):
    (folder / "sub").mkdir()
    for name in ("a.off", "sub/b c.off"):
        (folder / name).touch()
    (folder / "targets.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    dataset = open_dataset(folder)
    return dataset.columns, {
        split: [(i.path.name, i.target) for i in items] for split, items in dataset.items.items()
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + ",,,\r\n",
        "Parts; spring 2024\n\n" + CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\nFile;mass;tilt é;Split\na.off;1,5;-2E+03;Train\nsub\\b c.off;1234,5;0;TEST\n",
        ',file, mass, tilt é,split\n0,./a.off,"1,5",−2000,\n\n1,"b c",  "1234,5",0,test',
    ],
)
def test_a_table_as_spreadsheets_save_it(tmp_path, content):
    rows = {"train": [("a.off", (1.5, -2000))], "test": [("b c.off", (1234.5, 0))]}
    assert table(tmp_path, content) == (["mass", "tilt é"], rows)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a.off", "gone.off", "row 2 names 'gone.off', which is not there"),
        ("sub/b c.off", "a", "row 3 repeats 'a', which row 2 has"),
        ("1.5", "n/a", "row 2 has 'n/a' under 'mass'"),
        ("1.5", "", "row 2 has '' under 'mass'"),
        ("1234.5", '"1,234"', "row 3 has '1,234' under 'mass'"),
        ("1234.5", "1234,5", "row 3 has more cells"),
        ("test", "holdout", "row 3 has the split 'holdout'"),
        ("file", "name", "`file` column"),
    ],
)
def test_an_unclear_row_is_named(tmp_path, old, new, cause):
    with pytest.raises(sz.InputError, match=cause):
        table(tmp_path, CLEAN.replace(old, new))


def test_numbers_come_in_their_own_units_and_follow_a_meshs_size(tmp_path, train, spherize):
    sizes, rows = np.random.default_rng(0).uniform(1, 3, (80, 3)), ["file,height,far,split"]
    for number, size in enumerate(sizes):
        (tmp_path / f"{number}.off").write_bytes(format_off(CUBE_VERTICES * size, CUBE_FACES))
        rows.append(f"{number}.off,{1e-9 * size[2]},{1e9 + size[:2].mean()},{'test' * (number < 10)}")
    (tmp_path / "targets.csv").write_text("\n".join(rows))
    run = train(tmp_path, "--grid", "equirect:16", "--epochs", 25, "--set", "model_options.stages=1")
    test = json.loads((run / "metrics.json").read_text())["test"]
    assert test["targets"]["height"]["rmse"] < 0.5e-9 * sizes[:, 2].std()
    assert test["targets"]["far"]["rmse"] < 0.5 * sizes[:, :2].mean(1).std()
    lines = spherize("predict", *(tmp_path / f"{n}.off" for n in range(10)), "--model", run, "--json")[
        1
    ].splitlines()
    errors = np.array([list(json.loads(line)["values"].values()) for line in lines]) - (
        np.stack([1e-9 * sizes[:10, 2], 1e9 + sizes[:10, :2].mean(1)], axis=1)
    )
    assert (test["rmse"], test["mae"]) == pytest.approx(
        (np.sqrt(np.mean(errors**2)), np.abs(errors).mean()), rel=1e-3
    )
    assert spherize("export", run, "--out", tmp_path / "a.onnx")[0] == 0
    assert "Prediction against truth" in (run / "report.html").read_text()


def test_errors_are_weighted_by_area_and_leave_out_missing_pixels():
    model = build_model(
        Recipe(task="map regression", model="stm_unet", grid="equirect:8", channels="rgb"), ["a"], False
    )
    outputs, targets = torch.randn(3, 1, 8, 16, requires_grad=True), torch.randn(3, 1, 8, 16)
    targets[0, :, :3] = torch.nan
    weights = model.grid.areas() * targets.isfinite()
    square = float((weights * (outputs.detach() - targets).square()).nansum() / weights.sum())
    assert model.task.summary(model.task.records(outputs.detach(), targets).numpy())[
        "rmse"
    ] == pytest.approx(square**0.5, rel=1e-5)
    (loss := model.task.loss(outputs, targets)).backward()
    assert loss.item() == pytest.approx(square, rel=1e-5)
    assert outputs.grad.isfinite().all()


def test_depth_is_written_at_the_photos_size(rooms, tmp_path, train, spherize):
    data = shutil.copytree(rooms, tmp_path / "data", ignore=shutil.ignore_patterns("masks"))
    for split in ("train", "test"):
        (data / split / "depth").rename(data / split / "targets")
    run = train(data, "--recipe", "rooms-demo", "--grid", "equirect:16", "--epochs", 6)
    assert (
        spherize("predict", data / "test" / "images" / "room_000.jpg", "--model", run, "--out", tmp_path)[0]
        == 0
    )
    guess, truth = (
        np.asarray(Image.open(path))
        for path in (tmp_path / "room_000.tiff", data / "test/targets/room_000.png")
    )
    assert np.corrcoef(guess.ravel(), truth.ravel())[0, 1] > 0.5
    assert guess.mean() == pytest.approx(truth.mean(), rel=0.3)


@pytest.mark.parametrize("suffix", ["fits", "npy"])
def test_one_field_from_others(tmp_path, train, spherize, suffix):
    grid, random = (
        sz.Healpix(3) if suffix == "fits" else sz.Equirect(17, poles=True),
        np.random.default_rng(0),
    )
    for number in range(24):
        fields = np.moveaxis(grid.unit_vectors() @ random.normal(size=(3, 5)), -1, 0)
        for side, values in (("images", fields), ("targets", 280 + fields[0] - fields[4])):
            (path := tmp_path / side / f"{number}.{suffix}").parent.mkdir(exist_ok=True)
            healpy.write_map(path, healpy.reorder(values, n2r=True)) if suffix == "fits" else np.save(
                path, values
            )
    run, source = train(tmp_path, "--epochs", 15), tmp_path / "images" / f"23.{suffix}"
    assert spherize("predict", source, "--model", run, "--out", tmp_path / "out")[0] == 0
    result = tmp_path / "out" / source.name
    guess = healpy.read_map(result, nest=True) if suffix == "fits" else np.load(result)[0]
    assert (guess - values).std() < 0.6 * values.std()
