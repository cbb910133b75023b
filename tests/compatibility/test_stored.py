"""What commit c2b68bd saved still loads, resumes and gives the same values. `make_stored.py` made it."""

import json
import pickle
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import references
import torch
from references import assert_relative
from safetensors.torch import load_file

import spherize as sz
from spherize import _old_pickles

ARCHIVE = Path(__file__).with_name("c2b68bd.zip")
with ZipFile(ARCHIVE) as archive:
    FILES = [Path(name) for name in archive.namelist()]
MODULES = [path.name for path in FILES if path.suffix != ".npz" and path.with_suffix(".npz") in FILES]
RUNS = ["classification", "segmentation", "regression", "map_regression", "parts"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    shutil.unpack_archive(ARCHIVE, folder := tmp_path_factory.mktemp("stored"))
    return folder


def unpickled(path):
    return torch.load(path, weights_only=False) if path.suffix == ".pt" else pickle.loads(path.read_bytes())


def assert_as_before(module, stored, name):
    with np.load((stored / "pickles" / name).with_suffix(".npz")) as values:
        assert_relative(module(torch.from_numpy(values["input"])), torch.from_numpy(values["output"]))


def assert_holds(now, before, tolerance=1e-4):
    """`now` has all that `before` has, and may have more."""
    if isinstance(before, dict):
        for key in before:
            assert_holds(now[key], before[key], tolerance)
    elif before is None or isinstance(before, str):
        assert now == before
    else:
        np.testing.assert_allclose(now, before, tolerance, tolerance)


@pytest.mark.parametrize("name", MODULES)
def test_a_pickled_module_gives_the_same_values(stored, name):
    module = unpickled(stored / "pickles" / name)
    assert_as_before(module, stored, name)
    again = pickle.dumps(module)
    assert not [old for old in _old_pickles.MOVED if f"spherize.{old}".encode() in again]
    assert_as_before(pickle.loads(again), stored, name)


@pytest.mark.parametrize("name", ["things.pickle", "things.pt"])
def test_pickled_grids_maps_and_meshes(stored, name):
    grids, map, mesh = unpickled(stored / "pickles" / name).values()
    made = [sz.Equirect(5, poles=True), sz.Healpix(1), sz.Cubemap(2), sz.Perspective(2, 3, 60, 90, 5)]
    assert grids == made
    assert all(
        torch.equal(old.directions(), new.directions()) for old, new in zip(grids, made, strict=True)
    )

    assert (type(map), map.grid, map.kind, map.image_size) == (sz.Map, sz.Equirect(8), "photo", (4, 16))
    assert map.coverage[:4] == (0, 0.25, 1, 0.5)
    assert np.isnan(map.values[:, [0, 1, 6, 7]]).all()
    assert np.allclose(map.values[:, 2:6], 0.2)
    assert np.nanmean(map.on(sz.Healpix(1)).values) == pytest.approx(0.2)

    cube = sz.Mesh(references.CUBE_VERTICES, references.CUBE_FACES)
    assert mesh.name == "cube"
    assert torch.equal(sz.project(mesh, sz.Equirect(4)), sz.project(cube, sz.Equirect(4)))


@pytest.mark.parametrize(
    "grid",
    [sz.Equirect(4), sz.Equirect(5, poles=True), sz.Equirect(3, 4), sz.Healpix(1), sz.Cubemap(2)],
    ids=str,
)
def test_an_array_keeps_its_grid(stored, grid):
    map = sz.read_map(stored / "maps" / f"{str(grid).replace(':', '_')}.npy")
    values = np.arange(2.0 * grid.size).reshape(2, *grid.shape)
    assert map.grid == grid
    np.testing.assert_array_equal(map.values, np.where(values == 3, np.nan, values))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_the_same_values(stored, spherize, name):
    run, before = stored / "finished" / name, json.loads((stored / "finished" / f"{name}.json").read_text())
    file, data = stored / before.pop("file"), stored / "data" / before.pop("data")
    loaded, pickled = sz.load(run), unpickled(stored / "pickles" / f"loaded_{name}.pt")
    assert_as_before(loaded, stored, f"loaded_{name}")
    assert (type(pickled), pickled.recipe, pickled.classes) == (type(loaded), loaded.recipe, loaded.classes)
    torch.testing.assert_close(pickled.state_dict(), loaded.state_dict(), rtol=0, atol=0)

    scores = json.loads((run / "metrics.json").read_text())["test"]
    assert_holds(json.loads(spherize("evaluate", run, data, "--json")[1]), scores)
    for model in (loaded, pickled):
        assert_holds(model.predict(file)[0], before)


@pytest.mark.parametrize(
    ("name", "data", "epochs"),
    [
        ("classification", "meshes", 1),
        ("regression", "numbers", 1),
        ("parts", "meshes", 3),
        ("map_regression", "fields", 1),
    ],
)
def test_an_unfinished_run_ends_as_it_would_have(stored, spherize, tmp_path, name, data, epochs):
    """They have AdamW, Muon, parts and few samples, and ask for float32, as some CPUs would pick bf16."""
    run, whole = shutil.copytree(stored / "unfinished" / name, tmp_path / "run"), stored / "finished" / name
    status, _, errors = spherize("train", stored / "data" / data, "--out", run, "--resume")
    assert (status, sum(line.startswith("epoch ") for line in errors.splitlines())) == (0, epochs), errors
    weights = [load_file(folder / "model.safetensors") for folder in (run, whole)]
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
    now, before = (json.loads((folder / "metrics.json").read_text()) for folder in (run, whole))
    assert_holds(now, {key: before[key] for key in ("val", "test", "best_epoch")}, 1e-3)


def test_a_pickle_loads_before_spherize_is_imported(stored):
    program = """if True:
        import pickle, sys
        with open(sys.argv[1], "rb") as file:
            print(pickle.load(file).classes)
    """
    arguments = [sys.executable, "-c", program, stored / "pickles" / "loaded_parts.pickle"]
    assert subprocess.check_output(arguments, text=True) == "['flat', 'tall']\n"


def test_the_stand_ins_hide_no_module_and_import_nothing():
    for old in _old_pickles.MOVED:
        package, _, name = old.rpartition(".")
        folder = Path(sz.__file__).parent.joinpath(*package.split("."))
        assert name not in [module.name for module in pkgutil.iter_modules([folder])]
    program = "import sys, spherize; print({'numpy', 'torch', 'spherize.nn'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
