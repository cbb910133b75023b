import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from references import CUBE_FACES, CUBE_VERTICES
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import spherize as sz
from spherize.inference.building import build_model
from spherize.recipes.schema import Recipe

TINY = ["--grid", "equirect:8", "--epochs", "2", "--set", "model_options.width=4"]


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def assert_same_weights(first, second):
    torch.testing.assert_close(
        *(load_file(run / "model.safetensors") for run in (first, second)), rtol=0, atol=0
    )


def test_a_run_learns_and_holds_three_files(trained_run):
    metrics = metrics_of(trained_run)
    assert sorted(path.name for path in trained_run.iterdir()) == [
        "metrics.json",
        "model.safetensors",
        "report.html",
    ]
    assert (metrics["val"]["count"], metrics["test"]["count"]) == (14, 28)
    assert metrics["test"]["accuracy"] > 0.7
    assert metrics["parameters"] == sum(p.numel() for p in sz.load(trained_run).parameters())
    kept = metrics["history"][metrics["best_epoch"] - 1]
    assert metrics["val"]["loss"] == pytest.approx(kept["val_loss"], abs=0.02)


def test_evaluate_and_predict_earn_the_runs_score(trained_run, furniture, spherize):
    test = metrics_of(trained_run)["test"]
    scores = json.loads(spherize("evaluate", trained_run, furniture, "--json")[1])
    assert scores == {"split": "test"} | test | {"loss": pytest.approx(test["loss"], rel=1e-4)}
    lines = spherize("predict", *furniture.glob("*/test/*"), "--model", trained_run, "--json")[
        1
    ].splitlines()
    predictions = list(map(json.loads, lines))
    assert np.mean([p["label"] == Path(p["file"]).parts[-3] for p in predictions]) == test["accuracy"]


def test_paths_meshes_and_arrays_give_the_same(trained_run, furniture):
    model, path = sz.load(trained_run), next(furniture.glob("mug/test/*"))
    x = sz.project(sz.read_mesh(path), model.grid)
    inputs = [path, str(path), sz.read_mesh(path), x, x[0].numpy()]
    features = model.embed(inputs)
    torch.testing.assert_close(features, model.embed(path).expand(5, -1), atol=1e-4, rtol=1e-4)
    assert model.predict(x.expand(2, 1, -1, -1))[1]["probability"] == pytest.approx(
        model.network.head(features[0]).softmax(0).max().item(), rel=1e-4
    )
    assert model.embed([]).shape == (0, features.shape[1])
    with pytest.raises(sz.InputError, match=r"shape \(1, 8, 16\).*reads \(1, 32, 64\)"):
        model.predict(torch.ones(1, 8, 16))


def test_the_seed_decides_the_weights_and_the_test_split_does_not(furniture, tmp_path, spherize):
    shutil.copytree(furniture, tmp_path / "no test", ignore=shutil.ignore_patterns("test"))
    for name, data, seed in (("a", furniture, 1), ("b", tmp_path / "no test", 1), ("c", furniture, 2)):
        assert spherize("train", data, "--out", tmp_path / name, "--seed", seed, *TINY)[0] == 0
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    assert metrics_of(tmp_path / "a")["val"]["loss"] != metrics_of(tmp_path / "c")["val"]["loss"]
    assert "test" not in metrics_of(tmp_path / "b")


def test_the_papers_recipe_stops_early_and_keeps_its_best_epoch(furniture, tmp_path, spherize):
    options = [
        "--grid",
        "equirect:8",
        "--model",
        "compact",
        "--set",
        "patience=1",
        "--set",
        "optimiser.learning_rate=0.01",
    ]
    assert spherize("train", furniture, "--out", tmp_path, "--recipe", "swhdc-paper", *options)[0] == 0
    metrics = metrics_of(tmp_path)
    assert len(metrics["history"]) == metrics["best_epoch"] + 1
    assert metrics["val"]["count"] == 21
    assert metrics["val"]["loss"] == pytest.approx(metrics["history"][-2]["val_loss"], rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        ["--model", "resnet10t", "--method", "planar", "--grid", "equirect:16"],
        ["--model", "resnet10t", "--grid", "healpix:2"],
        ["--recipe", "stm-anti-rotation-so3", "--grid", "healpix:2", "--set", "model_options.width=2"],
    ],
)
def test_other_models_and_grids_load_again(furniture, tmp_path, spherize, options):
    assert spherize("train", furniture, "--out", tmp_path, "--epochs", 1, *options)[0] == 0
    scores = json.loads(spherize("evaluate", tmp_path, furniture, "--json")[1])
    assert scores["loss"] == pytest.approx(metrics_of(tmp_path)["test"]["loss"], rel=1e-4)
    assert sz.load(tmp_path).embed(next(furniture.glob("*/test/*"))).dim() == 2


def test_the_overall_model_holds_its_parts_as_they_were_trained(furniture, tmp_path, spherize):
    options = [
        "--grid",
        "healpix:2",
        "--epochs",
        2,
        "--set",
        "model_options.width=2",
        "--set",
        "pretrained=false",
    ]
    for recipe in ("stm-overall", "stm-anti-rotation"):
        assert (
            spherize("train", furniture, "--out", tmp_path / recipe, "--recipe", recipe, *options)[0] == 0
        )
    overall, alone = sz.load(tmp_path / "stm-overall"), sz.load(tmp_path / "stm-anti-rotation")
    files = sorted(furniture.glob("mug/test/*"))
    torch.testing.assert_close(overall.embed(files)[:, :1024], alone.embed(files))
    assert overall.embed(files).shape == (4, 2048)


def test_a_loss_that_turns_nan_stops_the_run(furniture, tmp_path, spherize):
    noise = ["--set", "augment.noise={probability=1, mean=[1e39, 1e39]}"]
    status, _, errors = spherize("train", furniture, "--out", tmp_path / "run", *TINY, *noise)
    assert status == 1
    assert "NaN in epoch 1" in errors
    assert not (tmp_path / "run").exists()


def test_the_report_stands_alone_and_keeps_names_as_text(furniture, tmp_path, spherize):
    data = shutil.copytree(furniture, tmp_path / "<i>data")
    (data / "mug").rename(data / "<script>$\\x{{ 1 }}")
    spherize("train", data, "--out", tmp_path / "run", *TINY)
    page = (tmp_path / "run" / "report.html").read_text()
    assert "&lt;script&gt;$\\x{{ 1 }}" in page
    assert not re.search(r"<script|<i>|https?:|href=", page)
    mistakes = round(28 * (1 - metrics_of(tmp_path / "run")["test"]["accuracy"]))
    assert page.count('src="data:image/png') == page.count("src=") == 2 + min(mistakes, 12)


def test_mean_class_accuracy_leaves_out_absent_classes():
    logits = torch.eye(3)[[0, 0, 0, 1, 2]]
    model = build_model(Recipe(label_smoothing=0.1), ["a", "b", "c"], fresh=False)
    summary = model.task.summary(model.task.records(logits, torch.tensor([0, 0, 0, 0, 2])).numpy())
    assert (summary["accuracy"], summary["mean_class_accuracy"]) == (0.8, 0.875)
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([0, 0, 0, 0, 2]), label_smoothing=0.1)
    assert summary["loss"] == pytest.approx(loss.item())
    assert summary["class_accuracy"] == {"a": 0.75, "c": 1}


def test_unreadable_models_are_explained(trained_run, tmp_path):
    source, path = trained_run / "model.safetensors", tmp_path / "model.safetensors"
    with safe_open(source, "pt") as file:
        metadata = file.metadata()
    for message, damage in {
        "no such model": lambda: None,
        "not a whole safetensors": lambda: path.write_bytes(source.read_bytes()[:-9]),
        "no recipe": lambda: save_file(load_file(source), path),
        "newer.*upgrade": lambda: save_file(load_file(source), path, metadata | {"format_version": "2"}),
        "do not fit": lambda: save_file({"mean": torch.ones(1)}, path, metadata),
    }.items():
        damage()
        with pytest.raises(sz.InputError, match=message):
            sz.load(tmp_path)


def test_a_model_saved_in_format_1_still_predicts_the_same():
    model = sz.load(Path(__file__).parent / "format_1.safetensors")
    (prediction,) = model.predict(sz.Mesh(CUBE_VERTICES * [1, 0.3, 2], CUBE_FACES))
    assert prediction == {"file": None, "label": "shelf", "probability": pytest.approx(0.63493, abs=1e-4)}
