import json

import healpy
import numpy as np
import pytest
from PIL import Image

import spherize as sz

SMALL = ["--model", "compact", "--grid", "equirect:16", "--set", "pretrained=false"]


@pytest.mark.parametrize(("kind", "options"), [("skies", []), ("photos", SMALL)])
def test_a_few_skies_or_photos_are_classified(tmp_path, train, spherize, kind, options):
    random = np.random.default_rng(0)
    for number in range(40):
        is_loud = number % 2
        folder = tmp_path / ("quiet", "loud")[is_loud] / ("test" if number < 8 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        if kind == "skies":
            sky = random.normal(0, 1e-8 * (1 + 2 * is_loud), 768)
            sky[:50] = healpy.UNSEEN
            healpy.write_map(folder / f"{number}.fits", sky, nest=number % 3 == 0, dtype=np.float64)
        else:
            photo = random.integers(0, 100 + 150 * is_loud, (16, 32, 3), np.uint8)
            Image.fromarray(photo).save(folder / f"{number}.png")
    run = train(tmp_path, "--epochs", 7, "--set", "model_options.width=8", *options)
    lines = spherize("predict", tmp_path / "loud" / "test", "--model", run, "--json")[1].splitlines()
    assert [json.loads(line)["label"] for line in lines] == ["loud"] * 4
    assert json.loads((run / "metrics.json").read_text())["test"]["accuracy"] == 1
    if kind == "photos":
        assert sz.load(run).predict(photo)[0]["label"] == "loud"
