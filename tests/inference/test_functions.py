"""Using a trained model from Python."""

import json
import logging
import shutil
import sys
from types import ModuleType

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from torch import nn

import spherize as sz
from spherize.inference.building import build_model
from spherize.inference.model import TrainedModel


@pytest.fixture
def segmenter():
    recipe = sz.Recipe(task="segmentation", model="custom", grid="equirect:8", channels="rgb")
    torch.manual_seed(0)
    return TrainedModel(recipe, "ab", nn.Conv2d(3, 2, 1))


def test_a_loaded_model_has_its_runs_metrics(trained_run, tmp_path):
    stored = json.loads((trained_run / "metrics.json").read_text())
    assert sz.load(trained_run).metrics == sz.load(trained_run / "model.safetensors").metrics == stored
    shutil.copy(trained_run / "model.safetensors", tmp_path)
    assert sz.load(tmp_path).metrics is None
    (tmp_path / "metrics.json").write_text("{")
    with pytest.warns(sz.InputWarning, match="metrics.json: cannot be read"):
        assert sz.load(tmp_path).metrics is None


def test_evaluate_gives_the_splits_entry(trained_run, furniture):
    model = sz.load(trained_run).train()
    for scores in (sz.evaluate(model, furniture), sz.evaluate(str(trained_run), str(furniture))):
        assert scores.split == "test"
        assert scores.pop("class_accuracy") == model.metrics["test"]["class_accuracy"]
        assert scores == pytest.approx({key: model.metrics["test"][key] for key in scores})
        assert scores.keys() | {"class_accuracy"} == model.metrics["test"].keys()
    assert model.training
    with pytest.raises(sz.InputError, match="has no val split, only"):
        sz.evaluate(model, furniture, split="val")
    with pytest.raises(sz.InputError, match=r"a model from sz\.train or sz\.load, and got Linear"):
        sz.evaluate(nn.Linear(1, 1), furniture)


def test_evaluate_takes_data_sets(segmenter):
    photos = torch.rand(5, 3, 8, 16)
    masks = segmenter(photos).argmax(1)
    masks[:, :2] = 1 - masks[:, :2]
    pairs = torch.utils.data.TensorDataset(photos, masks)
    scores = sz.evaluate(segmenter, pairs)
    assert (scores.split, scores["count"], scores["accuracy"]) == ("all", 5, 0.75)
    splits = {"train": (photos[:2], masks[:2]), "test": pairs}
    assert sz.evaluate(segmenter, splits) == scores
    assert sz.evaluate(segmenter, splits, split="train")["count"] == 2


def test_several_devices_are_refused_where_there_is_no_script(segmenter, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", ModuleType("__main__"))
    for devices, cause in ((2, "in a notebook"), (0, "whole numbers")):
        with pytest.raises(sz.InputError, match=cause):
            sz.evaluate(segmenter, "anywhere", devices=devices)


def test_each_form_of_a_shape_gets_one_prediction(trained_run, furniture):
    model, folder = sz.load(trained_run), furniture / "chair" / "test"
    mesh = sz.read_mesh(path := min(folder.iterdir()))
    values = sz.project(mesh, model.grid, model.recipe.channels)
    forms = [path, trimesh.Trimesh(mesh.vertices, mesh.faces), values, sz.Map(values.numpy(), model.grid)]
    results = [model.predict(form)[0] for form in forms] + sz.predict(trained_run, folder)[:1]
    assert [result["file"] for result in results] == [str(path), None, None, None, str(path)]
    assert [result["probability"] for result in results] == pytest.approx(
        [model(values[None]).softmax(1).max().item()] * 5, rel=1e-4
    )


def test_predict_writes_masks_and_goes_on_past_a_bad_file(segmenter, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(8, 16, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(photos / "good.png")
    (photos / "bad.png").write_text("no picture")
    with pytest.raises(sz.InputError, match=r"bad\.png"):
        sz.predict(segmenter, photos, out=tmp_path / "out")
    with pytest.raises(sz.InputError, match="already exists"):
        sz.predict(segmenter, photos, out=tmp_path / "out")
    errors = []
    (result,) = sz.predict(segmenter, photos, out=tmp_path / "out", overwrite=True, on_error=errors.append)
    assert len(errors) == 1
    expected = segmenter(torch.from_numpy(pixels / 255).float().permute(2, 0, 1)[None]).argmax(1)[0]
    np.testing.assert_array_equal(Image.open(result["mask"]), expected)
    with pytest.raises(sz.InputError, match="only a file has a name"):
        sz.predict(segmenter, torch.rand(3, 8, 16), out=tmp_path / "out")


def test_every_file_past_a_limit_is_named_once_and_the_others_go_on(furniture, tmp_path, spherize):
    for name in "ab":
        (tmp_path / f"{name}.off").write_text("OFF\n8 9000000000 0\n")
    good = min(furniture.glob("chair/test/*"))
    status, lines, errors = spherize("predict", tmp_path / "a.off", good, tmp_path / "b.off")
    assert (status, len(lines.splitlines()), errors.count("the limit is")) == (1, 1, 2)


class Viewing(nn.Module):
    """Its last layer is assigned first, and its `view` needs contiguous maps."""

    def __init__(self):
        super().__init__()
        self.head, self.hidden = nn.Linear(5, 2), nn.Linear(3 * 4 * 8, 5)

    def forward(self, maps):
        return {"logits": self.head(self.hidden(maps.view(len(maps), -1)))}


def test_a_network_of_ones_own_predicts_and_embeds():
    model = build_model(sz.Recipe(model="custom", grid="equirect:4", channels="rgb"), "ab", True, Viewing())
    photos = torch.rand(2, 3, 4, 8)
    torch.testing.assert_close(model.embed(photos), model.network.hidden(photos.flatten(1)))
    torch.testing.assert_close(model(photos), model.network(photos)["logits"])


def test_export_leaves_the_model_and_the_hosts_logging_as_they_were(segmenter, tmp_path, request):
    onnxruntime = pytest.importorskip("onnxruntime")
    segmenter.network = nn.Sequential(nn.Conv2d(3, 2, 1), nn.Dropout())
    request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    logging.disable(logging.DEBUG)
    path = str(tmp_path / "a.onnx")
    assert sz.export(segmenter, path) < 1e-5
    assert (segmenter.training, logging.root.manager.disable) == (True, logging.DEBUG)
    photos = torch.rand(1, 3, 8, 16)
    (outputs,) = onnxruntime.InferenceSession(path).run(None, {"maps": photos.numpy()})
    np.testing.assert_allclose(outputs, segmenter.eval()(photos).detach(), atol=1e-5)
    with pytest.raises(sz.InputError, match="already exists"):
        sz.export(segmenter, path)
