import json
import shutil

import pytest
import torch
from scipy.spatial.transform import Rotation

import spherize as sz
from spherize.inference.saved import SHIPPED


def test_predict_needs_no_model_and_knows_furniture_at_any_heading(furniture, spherize):
    files = [path for name in ("chair", "sofa", "table") for path in furniture.glob(f"{name}/test/*")]
    labels = [json.loads(line)["label"] for line in spherize("predict", *files, "--json")[1].splitlines()]
    assert sum(label == path.parts[-3] for label, path in zip(labels, files, strict=True)) >= 10
    mesh = sz.read_mesh(files[0])
    turned = mesh.transformed(Rotation.from_euler("z", 110, degrees=True).as_matrix())
    torch.testing.assert_close(*sz.load().embed([mesh, turned]), atol=1e-2, rtol=1e-2)
    assert SHIPPED.stat().st_size < 5e6


def test_a_run_starts_from_it_and_stands_alone(furniture, train, tmp_path):
    for name in ("chair", "mug"):
        (tmp_path / name).mkdir()
        for file in sorted(furniture.glob(f"{name}/train/*"))[:3]:
            shutil.copy(file, tmp_path / name)
    still = ["--epochs", 1, "--set", "optimiser.learning_rate=1e-9"]
    first = train(tmp_path, "--model", "modelnet10", *still)
    second = train(tmp_path, "--model", first, "--recipe", "meshes-ensemble", "--seed", 1, *still)
    shipped, tuned = sz.load(), sz.load(first)
    shutil.rmtree(first)
    for parts in zip(tuned.network.parts, shipped.network.parts, strict=True):
        torch.testing.assert_close(*(list(part.features.parameters()) for part in parts))
    assert all(parameter.requires_grad for parameter in tuned.parameters())
    torch.testing.assert_close(tuned.mean, shipped.mean)
    torch.testing.assert_close(sz.load(second).network.head.weight, tuned.network.head.weight)
    assert tuned.classes == ["chair", "mug"]


def test_a_regression_starts_from_it(furniture, train, tmp_path):
    data = shutil.copytree(furniture / "chair" / "train", tmp_path / "chairs")
    rows = [f"{file.name},{number}" for number, file in enumerate(sorted(data.iterdir()))]
    (data / "targets.csv").write_text("\n".join(["file,mass", *rows]))
    model = sz.load(train(data, "--model", "modelnet10", "--epochs", 1))
    assert model.predict(min(data.iterdir()))[0]["values"].keys() == {"mass"}


def test_each_part_reads_its_own_channels_and_the_latitude_only_if_it_asks():
    model, seen = sz.load(), []
    for part in model.network.parts:
        part.features.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    model(maps := torch.rand(1, *model.recipe.input_shape))
    standardised = (maps - model.mean) / model.std
    assert torch.equal(seen[0], standardised[:, :1])
    assert torch.equal(seen[1], torch.cat([standardised[:, 1:], model.heights[None, None]], 1))


@pytest.mark.parametrize("setting", ["model_options.width=8", "channels=rays"])
def test_a_network_that_the_weights_do_not_fit_is_refused(furniture, tmp_path, spherize, setting):
    status, _, errors = spherize(
        "train", furniture, "--out", tmp_path / "run", "--model", "modelnet10", "--set", setting
    )
    assert status == 1
    assert "do not fit" in errors
