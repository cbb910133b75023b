import json
import shutil

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import spherize as sz
from spherize.recipes.files import read_layers
from spherize.training import run as run_module
from spherize.training.choosing import choose_recipe
from spherize.training.loop import Loop

TINY = ["--epochs", 1, "--set", "validation_fraction=0.25"]
NARROW = ["--set", "model_options={width=2, stages=1}"]


def read_recipe(source, options):
    return choose_recipe(read_layers(source).with_options(options)).recipe


def add_fields(folder, numbers):
    for number in numbers:
        (path := folder / "ab"[number % 2] / f"{number}.npy").parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.random.default_rng(number).normal(5, 1, (4, 8)))
    return folder


@pytest.fixture
def splits(monkeypatch):
    """Each run's training and validation files, by the number in their names."""
    seen, start = [], Loop.__init__

    def spy(self, model, *arguments):
        names = ([part.name(i) for i in range(len(part))] for part in arguments[:2])
        seen.append([{int("".join(filter(str.isdigit, name))) for name in part} for part in names])
        start(self, model, *arguments)

    monkeypatch.setattr(Loop, "__init__", spy)
    monkeypatch.setattr(run_module, "write_report", lambda *arguments: None)
    return seen


def forget_sides(path):
    """Leave what a file had before runs recorded their splits."""
    with safe_open(path, "pt") as file:
        metadata = {key: value for key, value in file.metadata().items() if "sides" not in key}
    save_file({key: x.clone() for key, x in load_file(path).items()}, path, metadata)


def test_a_file_keeps_its_side_through_every_change(tmp_path, train, splits):
    first = train(add_fields(tmp_path, range(24)), *TINY, *NARROW)
    trained, held = splits[0]
    assert held == {4, 5, 7, 12, 19, 20}  # the documented accuracies rest on this draw
    paths = {int(path.stem): path for path in tmp_path.glob("*/*")}
    for number in sorted(trained)[:6] + sorted(held)[:2]:
        paths[number].rename(paths[number].with_name(f"renamed {number}.npy"))
    for number in sorted(trained)[6:12] + sorted(held)[2:4]:
        np.save(paths[number], np.load(paths[number]) + 0.01)
    gone = {*sorted(trained)[12:], max(held)}
    for number in gone:
        paths[number].unlink()
    second = train(add_fields(tmp_path, range(24, 48)), "--model", first, "--seed", 1, *TINY)
    assert (splits[1][0] >= trained - gone, splits[1][1] >= held - gone) == (True, True)
    assert len(splits[1][1]) == 10

    shutil.rmtree(first)
    train(add_fields(tmp_path, gone), "--model", second, "--seed", 2, *TINY)
    assert splits[2] == [trained | splits[1][0], held | splits[1][1]]


def test_a_run_without_a_record_has_its_split_drawn_again(tmp_path, train, splits):
    first = train(add_fields(tmp_path, range(24)), "--seed", 3, *TINY, *NARROW)
    forget_sides(first / "model.safetensors")
    train(tmp_path, "--model", first, *TINY)
    assert splits[1] == splits[0]


@pytest.mark.parametrize("has_record", [True, False])
def test_an_unfinished_run_resumes_with_its_own_split(
    tmp_path, train, splits, spherize, monkeypatch, has_record
):
    data, out, epoch = add_fields(tmp_path / "data", range(16)), tmp_path / "run", Loop._epoch
    first = train(data, *TINY, *NARROW)
    add_fields(data, range(16, 32))

    def interrupted(self, history):
        if history:
            raise KeyboardInterrupt
        return epoch(self, history)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_epoch", interrupted)
        if not has_record:
            forget_sides(first / "model.safetensors")
        assert spherize("train", data, "--out", out, "--model", first, *TINY, "--epochs", 2)[0] != 0
    if not has_record:
        forget_sides(out / "checkpoint.safetensors")
    shutil.rmtree(first)
    assert spherize("train", data, "--out", out, "--resume")[0] == 0
    assert splits[2] == splits[1]


def test_files_that_were_trained_on_never_validate_in_silence(tmp_path, train, splits, spherize):
    data = add_fields(tmp_path / "data", range(16))
    first = train(data, *TINY, *NARROW)
    for number in splits[0][1]:
        next(data.glob(f"*/{number}.npy")).unlink()
    status, _, errors = spherize("train", data, "--out", tmp_path / "a", "--model", first, *TINY)
    assert (status, "nothing to validate on" in errors) == (1, True)

    add_fields(tmp_path / "moved" / "train", range(16, 24))
    data.rename(tmp_path / "moved" / "val")
    metrics = json.loads((train(tmp_path / "moved", "--model", first, *TINY) / "metrics.json").read_text())
    assert metrics["validated_on_training_files"] == 12


def test_a_built_in_recipe_gives_way_only_to_the_weights_and_says_so(capsys):
    recipe = read_recipe("parts", {"model": "modelnet10"})
    assert (recipe.align, recipe.channels, recipe.epochs) == ("axes", "depth,box", 16)
    assert "channels = 'depth,box' in place of 'box,size'" in capsys.readouterr().err
    assert read_recipe("meshes", {"model": "modelnet10"}).align == "heading"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("grid", "healpix:3"),
        ("method", "wrap"),
        ("method", "healpix"),
        ("max_dilation", 2),
        ("standardise", False),
        ("align", "axes"),
    ],
)
@pytest.mark.parametrize("in_file", [True, False])
def test_a_key_of_the_users_own_file_holds(tmp_path, key, value, in_file):
    text = f'extends = "meshes"\n{key} = {json.dumps(value)}\n' + 'model = "modelnet10"' * in_file
    (tmp_path / "mine.toml").write_text(text)
    recipe = read_recipe(str(tmp_path / "mine.toml"), {} if in_file else {"model": "modelnet10"})
    assert {getattr(own, key) for own in (recipe, *recipe.parts * (key != "align"))} == {value}
    assert recipe.start_from == "modelnet10"


def test_a_key_of_the_users_that_the_weights_cannot_have_is_refused(tmp_path):
    (tmp_path / "mine.toml").write_text('channels = "rays"')
    with pytest.raises(sz.InputError, match="other channels do not fit"):
        read_recipe(str(tmp_path / "mine.toml"), {"model": "modelnet10"})


def test_a_models_statistics_do_not_undo_a_setting(tmp_path, train, splits):
    first = train(add_fields(tmp_path, range(8)), *TINY, *NARROW)
    second = train(tmp_path, "--model", first, "--set", "standardise=false", *TINY)
    assert (sz.load(first).mean > 4, sz.load(second).mean) == (torch.tensor(True), 0)
