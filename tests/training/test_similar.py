import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from matplotlib.image import imread
from references import CUBE_FACES, CUBE_VERTICES, step_file
from scipy.spatial.transform import Rotation

import spherize as sz
from spherize.data import embeddings
from spherize.inference.model import TrainedModel


@pytest.fixture
def library(furniture, tmp_path, monkeypatch):
    monkeypatch.setenv("SPHERIZE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(embeddings, "SETTLED_SECONDS", 0)
    return shutil.copytree(furniture, tmp_path / "library", ignore=shutil.ignore_patterns("train"))


@pytest.fixture
def search(spherize, library):
    def run(query, *options):
        status, lines, _ = spherize("similar", query, library, "--json", *options)
        assert status == 0
        return {Path(match["file"]): match["similarity"] for match in map(json.loads, lines.splitlines())}

    return run


def test_matches_are_the_nearest_embeddings_without_the_query(library, search, tmp_path):
    query, *others = sorted(library.glob("*/test/*"))
    cosines = torch.cosine_similarity(sz.load().embed(query), sz.load().embed(others))
    matches = search(query, "--top", 4, "--out", tmp_path / "a.png")
    assert list(matches) == [others[index] for index in cosines.argsort(descending=True)[:4]]
    assert list(matches.values()) == pytest.approx(cosines.topk(4).values.tolist(), abs=1e-5)
    assert imread(tmp_path / "a.png")[..., :3].std() > 0.05


def test_only_new_content_is_embedded(library, search, trained_run, tmp_path, monkeypatch):
    counts, embed_each = [], TrainedModel.embed_each
    monkeypatch.setattr(
        TrainedModel,
        "embed_each",
        lambda model, files, *a, **k: counts.append(len(files)) or embed_each(model, files, *a, **k),
    )
    query, *_, edited = sorted(library.glob("*/test/*"))
    first = search(query)
    assert (search(query), counts) == (first, [1, 28, 1])
    before = edited.stat()
    edited.write_bytes(query.read_bytes())
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert search(query, "--top", 1) == {edited: pytest.approx(1)}
    assert counts[3:] == [1]
    assert search(query, "--model", trained_run) != search(query)
    for index in (tmp_path / "cache").glob("embeddings/*/*"):
        index.write_bytes(b"damaged" * 999)
    assert search(query, "--top", 1) == {edited: pytest.approx(1)}


def test_a_bad_file_is_named_and_the_search_goes_on(library, spherize):
    (library / "bad.off").write_text("OFF\n")
    status, lines, errors = spherize("similar", next(library.glob("mug/test/*")), library, "--top", 99)
    assert (status, len(lines.splitlines())) == (1, 27)
    assert "bad.off" in errors
    assert "is no folder" in spherize("similar", library, library / "bad.off")[2]


def test_parts_are_known_in_any_orientation_and_by_their_size(furniture, train, search, tmp_path):
    run = train(furniture, "--recipe", "parts", "--grid", "equirect:32", "--epochs", 2)
    model, chair = sz.load(run), sz.read_mesh(min(furniture.glob("chair/test/*")))
    poses = [np.eye(3), Rotation.random(rng=0).as_matrix(), 3 * np.eye(3)]
    still, turned, large = model.embed([chair.transformed(pose) for pose in poses])
    assert (still - turned).norm() < 0.05 * (still - large).norm()
    with pytest.raises(sz.InputError, match="give it the mesh"):
        model.predict(sz.project(chair, model.grid, model.recipe.channels))

    wedge = sz.Mesh(CUBE_VERTICES @ [[0.9, 0.2, 0], [0, 0.5, 0.1], [0, 0, 0.3]], CUBE_FACES)
    (tmp_path / "a.step").write_text(step_file(wedge))
    trimesh.Trimesh(wedge.vertices, wedge.faces).subdivide().export(tmp_path / "a.stl")
    from_step, from_stl = (search(tmp_path / name, "--model", run) for name in ("a.step", "a.stl"))
    assert from_step == pytest.approx(from_stl, abs=1e-3)


def test_a_mesh_in_memory_finds_its_own_file(library):
    files = sorted(library.glob("*/test/*"))[::4]
    matches = sz.similar(None, sz.read_mesh(files[2]), files, top=2)
    assert (len(matches), matches[0]) == (2, {"file": str(files[2]), "similarity": pytest.approx(1)})
    with pytest.raises(sz.InputError, match="the query holds 28 inputs"):
        sz.similar(None, library, files[0])
