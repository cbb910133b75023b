"""Makes `c2b68bd.zip`: what users could store with that commit, beside the values that it then gave.

Run it in `tests`, with that commit's source first on the path:

    PYTHONPATH=CHECKOUT/src python -m compatibility.make_stored
"""

import json
import pickle
import shutil
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import references
import torch
from compatibility.planar import Planar
from PIL import Image
from torch import nn

import spherize as sz
from spherize.cli import main

UNET = "model = 'stm_unet'\nmodel_options = { width = 1 }\nlatitude = true\n"
COMPACT = "model_options = { width = 4, stages = 1 }\n"
MOVES = "augment = { mirror.probability = 0.5, stretch.probability = 0.5, noise.probability = 0.5 }\n"
PART = "[[parts]]\nepochs = 2\nbatch_size = 4\nprecision = 'float32'\nchannels = '{}'\n"
# Each run's data, its recipe, and the epochs that it finishes before it is interrupted, if it is.
RUNS = {
    "classification": ("meshes", COMPACT + MOVES + "grid = 'equirect:8'\nbalance = 0.5", 1),
    "segmentation": ("photos", UNET + "grid = 'equirect:16'\nclass_weights = 'log'", 0),
    "regression": ("numbers", COMPACT + "grid = 'healpix:2'\noptimiser.name = 'muon'", 1),
    "map_regression": ("fields", UNET + "grid = 'healpix:1'", 1),  # of a few samples, in batches of 2
    "parts": (
        "meshes",
        f"model = 'stm_overall'\ngrid = 'healpix:2'\n{COMPACT}{PART.format('depth')}{PART.format('rays')}",
        3,
    ),
}


def write_data(random):
    def path(*parts):
        Path("data", *parts).parent.mkdir(parents=True, exist_ok=True)
        return Path("data", *parts)

    rows = ["file,split,offset,spread"]
    for n in range(40):
        split, shape = "train" if n < 36 else "test", ("flat", "tall")[n % 2]
        corners = references.CUBE_VERTICES * (1, 1, 0.5 + n % 2) + random.uniform(-0.3, 0.3, (8, 3))
        lines = [f"{x:.3f} {y:.3f} {z:.3f}" for x, y, z in corners]
        lines += [f"3 {a} {b} {c}" for a, b, c in references.CUBE_FACES]
        path("meshes", shape, split, f"{n}.off").write_text("\n".join(["OFF", "8 12 0", *lines, ""]))

        offset, spread = random.uniform(1, 3, 2).round(2)
        field = (offset + spread * random.normal(size=(1, 48))).astype(np.float32)
        sz.write_map(path("numbers", f"{n}.npy"), sz.Map(field, sz.Healpix(1)))
        rows.append(f"{n}.npy,{split},{offset},{spread}")
        if n >= 30:
            sz.write_map(path("fields", split, "images", f"{n}.npy"), sz.Map(field, sz.Healpix(1)))
            sz.write_map(path("fields", split, "targets", f"{n}.npy"), sz.Map(9 - field, sz.Healpix(1)))
            mask = random.integers(3, size=(4, 8), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
            photo = np.eye(3, dtype=np.uint8)[mask] * (200 + n)
            Image.fromarray(mask).save(path("photos", split, "masks", f"{n}.png"))
            Image.fromarray(photo).save(path("photos", split, "images", f"{n}.png"))
    path("numbers", "targets.csv").write_text("\n".join(rows))


def train(data, keys, out, epochs=None):
    from spherize.training.loop import Loop

    def epoch(*arguments, run=Loop._epoch, left=[None] * (epochs or 99)):
        left.pop()
        return run(*arguments)

    Path("recipe.toml").write_text(f"epochs = 2\nbatch_size = 4\nprecision = 'float32'\n{keys}")
    with patch.object(Loop, "_epoch", epoch), suppress(SystemExit, IndexError):
        main(["train", f"data/{data}", "--recipe", "recipe.toml", "--out", out])
    Path("recipe.toml").unlink()
    Path(out, "report.html").unlink(missing_ok=True)


def modules():
    """Each with the shape of its input."""
    equirect, healpix, layers = (2, 3, 8, 16), (2, 3, 192), sz.nn
    for method in ("swhdc", "tangent", "wrap"):
        yield method, sz.convert(Planar(), method), equirect
    yield "healpix", sz.convert(Planar(), "healpix"), healpix
    yield "max_dilation", sz.convert(Planar(), max_dilation=2), equirect
    yield "excluded_layer", sz.convert(Planar(), exclude=["body.0"]), equirect
    yield "excluded_table", sz.convert(Planar(table=(4, 8)), exclude=["table"]), equirect
    nested = nn.Sequential(Planar(table=(4, 8)), nn.Conv2d(2, 2, 3, padding=1))
    yield "excluded_inner_table", sz.convert(nested, exclude=["0.table"]), equirect
    stack = [layers.SWHDConv2d(3, 2, 3, padding=1, max_dilation=3), layers.EquirectMaxPool2d(3, 2, 1)]
    stack += [layers.EquirectConvTranspose2d(2, 2, 4, 2, 1), layers.EquirectAvgPool2d(3, 2, 1)]
    yield "equirect_layers", nn.Sequential(*stack, layers.EquirectUpsample(None, 2, "bilinear")), equirect
    stack = [layers.HealpixConv(3, 2, 3, padding=1), layers.HealpixMaxPool(2)]
    stack += [layers.HealpixConvTranspose(2, 2, 2, 2), layers.HealpixAvgPool(2)]
    stack += [layers.HealpixUpsample(None, 2, "bilinear"), layers.HealpixGlobalPool("max")]
    yield "healpix_layers", nn.Sequential(*stack), healpix

    sizes, vgg = {"in_chans": 3, "num_classes": 2}, {"width": 1, "hidden": 4, "grid": "healpix:2"}
    yield "compact", sz.create_model("compact", **sizes, width=2, stages=1, members=2), equirect
    yield "statistics", sz.create_model("statistics", **sizes, width=2, stages=2, hidden=4), equirect
    yield "stm_mnist", sz.create_model("stm_mnist", **sizes, widths=(2, 2), grid="healpix:2"), healpix
    yield "stm_unet", sz.create_model("stm_unet", **sizes, width=1), healpix
    # It holds an `stm_anti_rotation` and an `stm_vgg11`.
    yield "stm_overall", sz.create_model("stm_overall", num_classes=2, **vgg), (2, 7, 192)
    # A stand-in for the timm encoder, whose pickles are for timm to keep.
    unet = sz.models.unet.EncoderUNet(Planar(pyramid=True), (4, 2), 3, 2, width=4)
    yield "unet", sz.convert(unet), equirect
    for name in RUNS:
        model = sz.load(f"finished/{name}")
        yield f"loaded_{name}", model, (2, *model.recipe.input_shape)


def write_pickles(random):
    Path("pickles").mkdir()
    for name, module, shape in modules():
        if name.startswith("stm_"):  # their default weights let the input fade out
            for weight in (weight for weight in module.parameters() if weight.dim() > 1):
                nn.init.normal_(weight, 0.5 / weight[0].numel(), 1.4 / weight[0].numel() ** 0.5)
        x = torch.randn(shape).mul(4).round().div(4)
        y = module.eval()(x).detach()
        assert (y[0] - y[1]).abs().max() > 1e-3 * y.abs().max(), name
        np.savez(f"pickles/{name}.npz", input=x.numpy(), output=y.numpy())
        torch.save(module, f"pickles/{name}.pt")
        if name not in ("stm_unet", "loaded_segmentation", "loaded_map_regression"):  # the largest
            Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(module))

    Image.fromarray(np.full((4, 16, 3), 51, np.uint8)).save("strip.png")
    things = {
        "grids": [
            sz.Equirect(5, poles=True),
            sz.Healpix(1),
            sz.Cubemap(2),
            sz.Perspective(2, 3, 60, 90, 5),
        ],
        "map": sz.read_map("strip.png", kind="photo", coverage="360x90"),
        "mesh": sz.Mesh(references.CUBE_VERTICES, references.CUBE_FACES, "cube"),
    }
    Path("pickles/things.pickle").write_bytes(pickle.dumps(things))
    torch.save(things, "pickles/things.pt")
    Path("maps").mkdir()
    for grid in (
        sz.Equirect(4),
        sz.Equirect(5, poles=True),
        sz.Equirect(3, 4),
        sz.Healpix(1),
        sz.Cubemap(2),
    ):
        values = np.arange(2 * grid.size, dtype=np.float32).reshape(2, *grid.shape)
        values.flat[3] = np.nan
        sz.write_map(f"maps/{str(grid).replace(':', '_')}.npy", sz.Map(values, grid))


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("c2b68bd")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_data(random := np.random.default_rng(0))
        for name, (data, keys, epochs) in RUNS.items():
            train(data, keys, f"finished/{name}")
            if epochs:
                train(data, keys, f"unfinished/{name}", epochs)
            (result,) = sz.load(f"finished/{name}").predict(min(Path("data", data).rglob("39.*")))
            kept = {key: value for key, value in result.items() if key not in ("map", "source")}
            text = json.dumps(kept | {"data": data}, default=np.ndarray.tolist)
            Path("finished", f"{name}.json").write_text(text)
        torch.manual_seed(0)
        write_pickles(random)
        shutil.make_archive(str(archive), "zip")
