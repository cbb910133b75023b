"""Time and peak memory of the commands at a usual size and at ten times that."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from spherize.io.shapes.off import format_off


def measure(title, *words):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "spherize", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, title
    print(f"{title}: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB", flush=True)


def write_ball(path, faces):
    side = round((faces / 2) ** 0.5) + 1
    phi, theta = np.meshgrid(np.linspace(0, np.pi, side), np.linspace(0, 2 * np.pi, side), indexing="ij")
    vertices = np.stack([np.sin(phi) * np.cos(theta), np.sin(phi) * np.sin(theta), np.cos(phi)], -1)
    corners = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    triangles = corners + np.array([[0, 1, side], [1, side + 1, side]])
    path.write_bytes(format_off(vertices.reshape(-1, 3), triangles.reshape(-1, 3)))


def write_files(folder, count):
    faces = np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
    for number, vertices in enumerate(np.random.default_rng(0).normal(size=(count, 4, 3))):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / "ab"[number % 2] / f"{number}.off").write_bytes(format_off(vertices, faces))


def write_inputs(work, size):
    write_ball(work / "ball.off", 500_000 * size)
    height = round(8192 * (size / 10) ** 0.5)
    Image.effect_noise((512, 256), 60).convert("RGB").resize((2 * height, height)).save(work / "photo.jpg")
    write_files(work / str(size), 5000 * size)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        work, os.environ["SPHERIZE_CACHE"] = Path(scratch), scratch
        for size in (1, 10):
            with ProcessPoolExecutor(1) as pool:  # a child's peak would count this process's memory
                pool.submit(write_inputs, work, size).result()
            measure(
                f"project, {500_000 * size:,} faces",
                "project",
                work / "ball.off",
                "--out",
                work / f"{size}.npy",
            )
            measure(
                f"resample, {13.4 * size:.0f} megapixels",
                "resample",
                work / "photo.jpg",
                "--out",
                work / f"{size}.png",
                "--grid",
                "cubemap:512",
            )
            small = (
                "--grid",
                "equirect:16",
                "--epochs",
                1,
                "--set",
                "model_options.width=4",
                "--set",
                "batch_size=128",
            )
            measure(
                f"train, {5000 * size:,} files",
                "train",
                work / str(size),
                "--out",
                work / f"run{size}",
                *small,
            )
