import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch
from PIL import Image

import spherize as sz
from spherize.inference.building import build_model
from spherize.inference.tasks.base import moments
from spherize.recipes.schema import Recipe
from spherize.training.history import best_epoch

TINY = ["--epochs", 1, "--set", "model_options.width=2"]
SIZES = {"train": 8, "val": 3, "test": 4}


@pytest.fixture
def finished(tmp_path, spherize):
    """Train on `tmp_path / "data"`; returns the metrics, the report, standard output and standard error."""

    def run(*options):
        status, *streams = spherize("train", tmp_path / "data", "--out", tmp_path / "run", *TINY, *options)
        assert status == 0, streams
        metrics, report = (
            (tmp_path / "run" / name).read_text() for name in ("metrics.json", "report.html")
        )
        return json.loads(metrics), report, *streams

    return run


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, values) if path.suffix == ".npy" else Image.fromarray(values).save(path)


def test_a_run_says_what_it_does_and_when_it_is_no_better_than_a_guess(tmp_path, finished):
    random = np.random.default_rng(0)
    for split, labels in {"train": "aaaaaabb", "val": "abbb", "test": "aaa"}.items():
        for number, label in enumerate(labels):
            save(tmp_path / "data" / split / label / f"{number}.npy", random.normal(size=(16, 32)))
    metrics, report, output, errors = finished("--grid", "equirect:4")
    assert errors.splitlines()[:2] == [
        "Task: classification, with 2 classes: a, b",
        "Input: fields:1, on the grid equirect:4",
    ]
    assert "reduced to equirect:4 (8 × 4)" in errors.splitlines()[2]
    assert "from equirect:16 (32 × 16)" in metrics["reduction"]
    assert [metrics["baseline"][split]["accuracy"] for split in ("val", "test")] == [0.25, 1]
    assert "baseline on test, the commonest class: accuracy 100.00%; the model does not beat it" in output
    assert "On the test split, the model does not beat the baseline" in report


def test_a_model_that_has_learned_beats_the_baseline(trained_run):
    baseline = json.loads((trained_run / "metrics.json").read_text())["baseline"]["test"]
    assert (baseline["accuracy"], baseline["beaten"]) == (pytest.approx(1 / 7), True)
    assert "does not beat" not in (trained_run / "report.html").read_text()


def test_the_baseline_of_masks_is_each_rows_commonest_label(tmp_path, finished):
    random, rows = np.random.default_rng(0), np.array([0, 0, 1, 1, 1, 2, 2, 255], np.uint8)[:, None]
    for split, count in SIZES.items():
        for number in range(count):
            mask = rows.repeat(16, axis=1) if split == "train" else np.ones((8, 16), np.uint8)
            mask[:, 0] = 2 if split == "train" else 1
            save(tmp_path / "data" / split / "masks" / f"{number}.png", mask)
            save(tmp_path / "data" / split / "images" / f"{number}.npy", random.normal(size=(8, 16)))
    metrics, report, _, errors = finished("--set", "select_by=accuracy")
    assert (metrics["baseline"]["test"]["accuracy"], metrics["baseline"]["test"]["miou"]) == (3 / 8, 1 / 8)
    assert "reduced" not in errors
    assert "val_accuracy" in metrics["history"][0]
    assert "chosen by validation accuracy" in report


def test_a_rings_commonest_label_on_healpix():
    model = build_model(Recipe(task="segmentation", model="stm_unet", grid="healpix:2"), ["a", "b"], False)
    north = model.grid.unit_vectors()[:, 2] > 0.1
    assert model.task.baseline([north.astype(np.uint8)[None, None]]).argmax(0).tolist() == north.tolist()


def test_the_baseline_of_maps_is_their_mean_by_area():
    model = build_model(Recipe(task="map regression", model="stm_unet", grid="equirect:8"), ["a"], False)
    targets = np.zeros((2, 1, 8, 16), np.float32)
    targets[0, 0, :2], targets[1] = 1, np.nan
    assert model.task.baseline([targets]).numpy() == pytest.approx((1 - 0.5**0.5) / 2, rel=0.02)


def test_the_baseline_of_numbers_is_their_mean_at_full_precision(tmp_path, finished):
    random, rows, values = np.random.default_rng(0), ["file,time,split"], {}
    for split, count in SIZES.items():
        values[split] = 1700000004 + random.uniform(0, 0.1, count)
        for number, value in enumerate(values[split]):
            save(tmp_path / "data" / f"{split}{number}.npy", random.normal(size=(4, 8)))
            rows.append(f"{split}{number}.npy,{value},{split}")
    (tmp_path / "data" / "targets.csv").write_text("\n".join(rows))
    metrics, report, _, _ = finished()
    expected = np.sqrt(np.mean((values["test"] - values["train"].mean()) ** 2))
    assert metrics["baseline"]["test"]["rmse"] == pytest.approx(expected, rel=1e-4)
    assert float(sz.load(tmp_path / "run").target_std) == pytest.approx(values["train"].std(), rel=1e-4)
    assert "taken for 1700000004." in report
    assert float(moments([np.full((7, 1), 1700000004.66)])[1]) == 1


def test_select_by_means_the_score_that_it_names():
    history = [
        {"number": 1, "val_loss": 1, "val_accuracy": 0.9, "val_miou": 0.3},
        {"number": 2, "val_loss": 1, "val_accuracy": 0.8, "val_miou": 0.5},
    ]
    assert (best_epoch(history, "accuracy"), best_epoch(history, "miou")) == (1, 2)
    del history[1]["val_accuracy"]
    assert best_epoch(history, "accuracy") == 2
    for task, score in (("classification", "miou"), ("regression", "accuracy")):
        with pytest.raises(sz.InputError, match=f"{task} has no {score}"):
            Recipe.load("meshes", select_by=score, task=task)


def precisions():
    backends = torch.backends
    return [
        part.fp32_precision for part in (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul)
    ]


@pytest.mark.parametrize("host", ["default", "older flags", "newer flags"])
def test_predictions_never_use_tf32_and_leave_the_flags(host, request):
    if host == "older flags":
        request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
        torch.set_float32_matmul_precision("medium")
    elif host == "newer flags":
        request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
        torch.backends.cuda.matmul.fp32_precision = "tf32"
    model, before, both = (
        build_model(Recipe(grid="equirect:8"), ["a", "b"], False),
        precisions(),
        Barrier(2),
    )
    seen = []

    def look(*_):
        both.wait(60)
        seen.append((precisions(), torch.backends.cudnn.allow_tf32))

    model.network.register_forward_hook(look)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(model.predict, torch.rand(2, 1, 8, 16)))
    assert seen == [(["ieee"] * 3, False)] * 2
    assert (precisions(), torch.backends.cudnn.allow_tf32) == (before, True)
