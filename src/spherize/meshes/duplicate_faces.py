"""Faces that repeat another's corners. Many exporters write each side of a surface as a face."""

import numpy as np

from spherize.grids.grid import Floats, Integers
from spherize.jit import kernel

MAX_SLOTS = 2**16


@kernel
def without_duplicate_faces(vertices: Floats, faces: Integers) -> Integers:
    """The faces, less most repeats, which would change no map. Corners are compared by 64-bit keys."""
    bits, keys = vertices.view(np.uint64), np.ones(len(vertices), np.uint64)
    for i in range(len(vertices)):
        keys[i] = _scrambled(_scrambled(_scrambled(keys[i] + bits[i, 0]) + bits[i, 1]) + bits[i, 2])
    slots = min(2 << int(np.log2(len(faces)) + 1), MAX_SLOTS)
    seen, kept, count = np.zeros(slots, np.uint64), np.empty_like(faces), 0
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        key = keys[i] + keys[j] + keys[k]
        slot = key & np.uint64(slots - 1)
        kept[count, 0], kept[count, 1], kept[count, 2] = i, j, k
        count += seen[slot] != key
        seen[slot] = key
    return kept[:count]


@kernel
def _scrambled(key: np.uint64) -> np.uint64:
    """SplitMix64's finaliser (Steele, Lea and Flood), in which each bit changes half of the others."""
    key = (key ^ key >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ key >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return key ^ key >> np.uint64(31)
