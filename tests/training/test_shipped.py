import json
import shutil

import pytest
import torch
from scipy.spatial.transform import Rotation

import spherize as sz
from spherize.training.saved import SHIPPED


def test_predict_needs_no_model_and_knows_furniture_at_any_heading(furniture, spherize):
    files = [path for name in ("chair", "sofa", "table") for path in furniture.glob(f"{name}/test/*")]
    labels = [json.loads(line)["label"] for line in spherize("predict", *files, "--json")[1].splitlines()]
    assert sum(label == path.parts[-3] for label, path in zip(labels, files, strict=True)) >= 10
    mesh = sz.read_mesh(files[0])
    turned = mesh.transformed(Rotation.from_euler("z", 110, degrees=True).as_matrix())
    torch.testing.assert_close(*sz.load().embed([mesh, turned]), atol=1e-2, rtol=1e-2)
    assert SHIPPED.stat().st_size < 5e6


def test_a_run_starts_from_it_and_stands_alone(furniture, train):
    still = ["--epochs", 1, "--set", "optimiser.learning_rate=1e-9"]
    first = train(furniture, "--model", "modelnet10", *still)
    second = train(furniture, "--model", first, "--recipe", "meshes-ensemble", "--seed", 1, *still)
    shipped, tuned = sz.load(), sz.load(first)
    shutil.rmtree(first)
    torch.testing.assert_close(tuned.network.features[0].weight, shipped.network.features[0].weight)
    torch.testing.assert_close(tuned.mean, shipped.mean)
    torch.testing.assert_close(sz.load(second).network.head.weight, tuned.network.head.weight)
    assert len(tuned.classes) == 7


@pytest.mark.parametrize("setting", ["model_options.width=8", "channels=rays"])
def test_a_network_that_the_weights_do_not_fit_is_refused(furniture, tmp_path, spherize, setting):
    status, _, errors = spherize(
        "train", furniture, "--out", tmp_path / "run", "--model", "modelnet10", "--set", setting
    )
    assert status == 1
    assert "do not fit" in errors
