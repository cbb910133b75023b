"""Each script of the gallery runs, on small generated data, and draws its picture."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


def _with_targets(rooms, folder):
    shutil.copytree(rooms, folder, ignore=shutil.ignore_patterns("masks"))
    for depth in folder.glob("*/depth"):
        depth.rename(depth.with_name("targets"))
    return folder


@pytest.mark.parametrize("script", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_draws_its_picture(script, rooms, furniture, trained_run, train, tmp_path, monkeypatch):
    photo, classes = rooms / "test" / "images" / "room_000.jpg", tmp_path / "classes.png"
    Image.fromarray(np.arange(1, 33, dtype=np.uint8)[:, None].repeat(64, axis=1)).save(classes)
    arguments = {
        "climate": lambda: [photo, classes, "--level", 3, "--steps", 2],
        "convert": lambda: [photo, "--untrained"],
        "depth": lambda: [
            depths := _with_targets(rooms, tmp_path / "depths"),
            train(depths, "--recipe", "rooms-demo", "--grid", "equirect:16", "--epochs", 1),
        ],
        "parts": lambda: [furniture, trained_run],
        "skies": lambda: [tmp_path / "skies", tmp_path / "run", "--count", 20, "--level", 2],
        "latitude": lambda: [photo, "--untrained", "--height", 96],
        "meshes": lambda: [furniture, trained_run],
        "panoramas": lambda: [
            rooms,
            train(rooms, "--recipe", "rooms-demo", "--grid", "equirect:16", "--epochs", 1),
        ],
    }[script]()
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments), "--out", str(tmp_path / "out.png")])
    runpy.run_path(str(EXAMPLES / f"{script}.py"), run_name="__main__")
    assert imread(tmp_path / "out.png")[..., :3].std() > 0.05
