"""Each command from a cold process, and each public function at its first call and again."""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch
from meshes import given_or_generated, parser
from timing import interleaved

import spherize as sz
from spherize.demo.furniture import write_furniture
from spherize.demo.rooms import write_rooms


def run(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def commands(meshes, work):
    spherize, mesh = partial(run, "-m", "spherize"), min(meshes.rglob("*.off"))
    photo = work / "rooms" / "train" / "images" / "room_000.jpg"
    spherize("train", meshes, "--out", work / "own", "--epochs", 1, "--set", "train_rotations=so3")
    (epoch,) = json.loads((work / "own" / "metrics.json").read_text())["history"]
    share = epoch["waiting"] / epoch["seconds"]
    print(f"an epoch of rotated meshes: {epoch['seconds']:.1f} s, {share:.1%} of it waiting for data")
    write_furniture(work / "few", {"train": 3})
    spherize("train", work / "few", "--out", work / "timm", "--epochs", 1, "--model", "resnet18")
    out = ("--overwrite", "--out")
    lines = {
        "import torch": partial(run, "-c", "import torch"),
        "--help": partial(spherize, "--help"),
        "predict, a mesh": partial(spherize, "predict", mesh),
        "predict, a mesh, timm": partial(spherize, "predict", mesh, "--model", work / "timm"),
        "similar, repeated": partial(spherize, "similar", mesh, meshes),
        "project": partial(spherize, "project", mesh, *out, work / "a.npy"),
        "resample": partial(spherize, "resample", photo, *out, work / "a.png", "--grid", "cubemap:256"),
        "show": partial(spherize, "show", photo, *out, work / "b.png"),
    }
    t = interleaved(lines, 3)
    for name in t:
        print(f"{name}: {t[name]:.2f} s, {t[name] / t['import torch']:.2f}× importing torch")
    return mesh, photo


def functions(mesh, photo, run_folder):
    resnet, model, x = timm.create_model("resnet50"), sz.load(run_folder), torch.rand(3, 512, 1024)
    calls = {
        "convert, ResNet-50": lambda: sz.convert(resnet),
        "read_mesh and project": lambda: sz.project(sz.read_mesh(mesh), sz.Equirect(256)),
        "read_map": lambda: sz.read_map(photo, sz.Equirect(128)),
        "resample": lambda: sz.resample(x, sz.Equirect(512), sz.Healpix(7)),
        "load": lambda: sz.load(run_folder),
        "predict": lambda: model.predict(mesh),
    }
    for name, call in calls.items():
        print(f"{name}: {seconds(call) * 1e3:.0f} ms at first, then {seconds(call) * 1e3:.1f} ms")


@torch.no_grad()
def planning():
    for method, small, large in (
        ("swhdc", (256, 512), (1024, 2048)),
        ("healpix", (12 * 4**6,), (12 * 4**8,)),
    ):
        net = sz.convert(timm.create_model("resnet18").eval(), method)
        net(torch.randn(1, 3, *small))  # which loads the kernels
        call = partial(net, torch.randn(1, 3, *large))
        print(f"planning ResNet-18, {method}, {large}: {seconds(call) - seconds(call):.2f} s")


if __name__ == "__main__":
    with given_or_generated(parser(__doc__).parse_args().folder) as folder, TemporaryDirectory() as scratch:
        write_rooms(Path(scratch, "rooms"), {"train": 1}, 512)
        functions(*commands(folder, Path(scratch)), Path(scratch, "own"))
    planning()
