import json

import pytest
import torch
import torch.nn.functional as F

import spherize as sz
from spherize.inference.tasks.classification import Classification
from spherize.training import teacher


@pytest.mark.parametrize("width", [5, 40])
def test_left_out_scores_equal_a_fit_without_each_sample(width):
    torch.manual_seed(0)
    features, labels = torch.randn(20, width).double(), F.one_hot(torch.arange(20) % 3).double()
    features -= features.mean(0)
    (scores,) = teacher.left_out_scores(features, labels, [0.3])
    design, ridge = F.pad(features, (0, 1), value=1), torch.tensor([0.3] * width + [0]).diag()
    for own in range(20):
        others = torch.arange(20) != own
        fit = torch.linalg.solve(
            design[others].T @ design[others] + ridge, design[others].T @ labels[others]
        )
        torch.testing.assert_close(scores[own], design[own] @ fit)


def test_a_wrong_label_is_not_learned_from_itself():
    torch.manual_seed(0)
    classes = torch.arange(60) % 3
    features = (torch.randn(3, 200)[classes] + torch.randn(60, 200)).double()
    labels = F.one_hot(torch.cat([classes[1:2], classes[1:]])).double()
    assert torch.equal(teacher.held_out_probabilities(features, labels).argmax(1), classes)


def test_only_training_files_are_taught_and_only_once(furniture, train, tmp_path, monkeypatch):
    built, seen, targets = [], [], []
    read_mesh, loss = teacher.read_mesh, Classification.loss

    def small_backbone(name, method, pretrained, **options):
        built.append(name)
        return sz.create_model(name, method, depth=1, **options)

    monkeypatch.setenv("SPHERIZE_CACHE", str(tmp_path))
    monkeypatch.setattr(teacher, "SIDE", 28)
    monkeypatch.setattr(teacher, "create_model", small_backbone)
    monkeypatch.setattr(teacher, "read_mesh", lambda file, up: seen.append(file) or read_mesh(file, up))
    monkeypatch.setattr(Classification, "loss", lambda *args: targets.append(args[2]) or loss(*args))
    options = ["--grid", "equirect:8", "--epochs", 1, "--set", "distil=0.25"]
    first, second = (json.loads((train(furniture, *options) / "metrics.json").read_text()) for _ in "ab")

    assert (built, first["test"]) == ([teacher.BACKBONE], second["test"])
    assert len(seen) == len(list(furniture.glob("*/train/*"))) - first["val"]["count"]
    assert {file.parent.name for file in seen} == {"train"}
    soft = torch.cat(targets)
    torch.testing.assert_close(soft.sum(1), torch.ones(len(soft)))
    assert 0.75 <= soft.amax(1).min() < 0.99


def test_photos_have_no_teacher(rooms, spherize, tmp_path):
    status, _, errors = spherize("train", rooms, "--out", tmp_path / "run", "--set", "distil=0.5")
    assert (status, "only classes of meshes" in errors) == (1, True)


def test_a_joined_model_and_its_part_share_one_fit(furniture, tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(
        teacher, "_features", lambda files, _: fits.append(1) or torch.eye(len(files)).double()
    )
    sz.train(furniture, tmp_path, "meshes-joined", grid="equirect:8", epochs=1, model_options={"width": 2})
    assert len(fits) == 1
