"""Coverage-guided fuzzing of one reader: anything but a result or an `InputError` is a fault.

python tests/fuzz/fuzz_readers.py FORMAT [libFuzzer's options]
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

# Kernels get bounds checks, and a cache of their own, so that no unchecked build is loaded.
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": f"{tempfile.gettempdir()}/spherize-fuzz"}

import atheris
import numpy as np
from PIL import Image

import spherize as sz
from spherize.io import (
    classes,
    coverage,
    fits,
    gltf,
    gltf_document,
    idx,
    images,
    npy,
    obj,
    off,
    panoramas,
    ply,
    records,
    stl,
    targets,
)

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "io")]
from test_gltf import posed_scene
from test_mesh_files import ORDINARY

GRID = sz.Healpix(1)
XMP = b':FullPanoWidthPixels="64" :CroppedAreaImageWidthPixels="16" :CroppedAreaImageHeightPixels="8"'
READERS = {
    "txt": classes.read_classes,
    "csv": targets.read_targets,
    "idx": lambda path: idx.read_idx(path, 3),
    **dict.fromkeys(("fits", "npy", "png", "jpg", "tiff"), sz.read_map),
    **dict.fromkeys(
        ("off", "obj", "stl", "ply", "glb", "gltf"),
        lambda path: sz.project(sz.read_mesh(path), GRID, "depth,rays,shading"),
    ),
}


def write_seeds(suffix, folder):
    path = folder / f"seed.{suffix}"
    texts = {
        "txt": b"0 wall #ff0000\n1: floor (0, 255, 0)\n",
        "csv": b'file;mass;split\r\n"a b.off";1,5;train\r\n',
        "idx": bytes([0, 0, 8, 3] + [0, 0, 0, 2] * 3 + [7] * 8),
    }
    if suffix in texts:
        path.write_bytes(texts[suffix])
    elif suffix == "gltf":
        posed_scene().write(path)
    elif suffix in ("fits", "npy"):
        sz.write_map(path, sz.Map(np.ones((2, 48), np.float32), GRID))
    elif suffix in ("png", "jpg", "tiff"):
        Image.new("RGB", (16, 8)).save(path, xmp=XMP)
    for name, content in ORDINARY.items():
        if name.endswith(suffix):
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def main():
    suffix, *options = sys.argv[1:]
    meshes = (gltf, gltf_document, obj, off, ply, records, stl)
    for module in (classes, coverage, fits, idx, images, npy, panoramas, targets, *meshes):
        for value in list(vars(module).values()):
            if type(value) is type(main) and value.__module__ == module.__name__:
                atheris.instrument_func(value)
    warnings.simplefilter("ignore")
    work = Path(tempfile.mkdtemp())
    (seeds := work / "seeds").mkdir()
    write_seeds(suffix, seeds)
    path = work / f"input.{suffix}"

    def read(data):
        path.write_bytes(data)
        try:
            result = READERS[suffix](path)
        except sz.InputError:
            return
        assert not hasattr(result, "isfinite") or result.isfinite().all()

    for seed in seeds.iterdir():  # compiling must not count against the time limit of one input
        read(seed.read_bytes())
    atheris.Setup(
        [sys.argv[0], str(seeds), "-max_total_time=600", "-timeout=120", "-rss_limit_mb=4096", *options],
        read,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
