"""`sz.resample` beside the fastest of its peers, on channels-last input."""

import itertools

import equilib
import healpy
import numpy as np
import py360convert
import pytorch360convert
import torch
from scipy.spatial.transform import Rotation
from timing import interleaved

import spherize as sz
from spherize import plan_cache


def cube_peers(image, maps, side):
    level = {"roll": 0.0, "pitch": 0.0, "yaw": 0.0}
    return {
        "py360convert": lambda: py360convert.e2c(image, side, cube_format="horizon"),
        "pytorch360convert": lambda: pytorch360convert.e2c(maps, side, cube_format="stack"),
        "pyequilib": lambda: equilib.equi2cube(maps, level, side, "horizon"),
    }


def view_peers(image, maps, view):
    aim = {"roll": 0.0, "pitch": np.radians(view.pitch), "yaw": np.radians(view.yaw)}
    return {
        "py360convert": lambda: py360convert.e2p(image, view.fov, view.yaw, view.pitch, view.shape),
        "pytorch360convert": lambda: pytorch360convert.e2p(
            maps, view.fov, view.yaw, view.pitch, view.shape
        ),
        "pyequilib": lambda: equilib.equi2pers(maps, aim, *view.shape, view.fov),
    }


def rotation_peers(maps):
    return {
        "pytorch360convert": lambda: pytorch360convert.e2e(maps, 30.0, 20.0, 10.0),
        "pyequilib": lambda: equilib.equi2equi(maps, {"roll": 0.2, "pitch": 0.3, "yaw": 0.5}),
    }


def afresh(run):
    def forget_then_run():
        plan_cache._cache.clear()  # `clear_plans` would also make every contender fault its heap in again
        sampler = py360convert.utils.EquirecSampler
        for value in (sampler.from_cubemap, sampler.from_perspective, *vars(py360convert.utils).values()):
            getattr(value, "cache_clear", lambda: None)()
        run()

    return forget_then_run


def report(title, ours, peers, calls=("repeated", "first")):
    for call in calls:
        wrap = afresh if call == "first" else lambda run: run
        t = interleaved({name: wrap(run) for name, run in ({"ours": ours} | peers).items()}, 5)
        peer = min(peers, key=t.get)
        times = f"{t['ours'] * 1e3:.1f} ms; {peer} {t[peer] * 1e3:.1f} ms"
        print(
            f"{title}, {call}: {times}; {t[peer] / t['ours']:.2f}× faster",
            flush=True,
        )


def photos(height, dtype):
    grid, turn = sz.Equirect(height), Rotation.from_euler("zyx", [30, 20, 10], degrees=True).as_matrix()
    image = (np.random.default_rng(0).random((*grid.shape, 3)) * 255).astype(dtype)
    maps = torch.from_numpy(image).permute(2, 0, 1)
    if dtype == np.uint8:
        keep = lambda peers: {name: run for name, run in peers.items() if name != "pytorch360convert"}  # noqa: E731
    else:
        keep = dict

    def ours(target, rotation=None):
        return lambda: sz.resample(maps, grid, target, rotation, "linear")

    title = f"{2 * height}×{height} {np.dtype(dtype)}"
    for side, calls in ((height // 2, ("repeated", "first")), (height // 8, ("repeated",))):
        view = sz.Perspective(side * 4 // 3, side * 4 // 3, yaw=40, pitch=25)
        report(
            f"{title} to cube {side}", ours(sz.Cubemap(side)), keep(cube_peers(image, maps, side)), calls
        )
        report(f"{title} to view {view.width}", ours(view), keep(view_peers(image, maps, view)), calls)
    report(f"{title} rotated", ours(grid, turn), keep(rotation_peers(maps)))


def sky(level):
    grid, flat = sz.Healpix(level), sz.Equirect(3 * 2**level)
    values, angles = (
        np.random.default_rng(0).random(grid.size),
        healpy.vec2ang(flat.unit_vectors().reshape(-1, 3)),
    )
    peers = {"healpy": lambda: healpy.get_interp_val(values, *angles, nest=True)}
    report(f"{grid} to {flat}", lambda: sz.resample(values, grid, flat), peers)


if __name__ == "__main__":
    for height, dtype in itertools.product((512, 2048), (np.float32, np.uint8)):
        photos(height, dtype)
    for level in (5, 8):
        sky(level)
