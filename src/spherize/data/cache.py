"""Projected maps on disk, keyed on a mesh file's content and on what is drawn from it."""

import os
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from spherize.errors import InputError
from spherize.grids.grid import Singles
from spherize.io import MeshFile
from spherize.io.whole import writing
from spherize.meshes import Projection

# Raise this whenever the same file and options would give another map.
REVISION = 1


def cache_folder() -> Path:
    return Path(os.environ.get("SPHERIZE_CACHE") or user_cache_path("spherize")).expanduser()


def cached_map(path: Path, projection: Projection, up: str | None) -> Path:
    """The entry that holds the map of the mesh at `path`, made now if it is missing or damaged.

    Its name is the file's digest.
    """
    file = MeshFile.read(path, up)
    options = "-".join([f"v{REVISION}", str(projection.grid).replace(":", ""), *projection.kinds])
    entry = cache_folder() / "maps" / options / file.digest()
    if not entry.is_file() or entry.stat().st_size != 4 * np.prod(projection.shape):
        values = projection(file.mesh())
        try:
            with writing(entry) as out:
                out.write(values.astype("<f4").tobytes())
        except InputError as error:  # not this mesh's fault, so it must not be listed among bad files
            raise OSError(
                f"cannot write to the cache, {error}; set SPHERIZE_CACHE to another folder"
            ) from error
    return entry


def read_entry(entry: Path, projection: Projection) -> Singles:
    return np.fromfile(entry, "<f4").reshape(projection.shape)
