"""MNIST's idx format: a header of big-endian sizes, then bytes."""

import gzip
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError, decoding, naming


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    with naming(path):
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):  # browsers unpack a download and keep its name, so ask the bytes
            with decoding("is a damaged gzip file", "download it again"):
                data = gzip.decompress(data)
        header = 4 + 4 * dimensions
        if data[:4] != bytes([0, 0, 8, dimensions]) or len(data) < header:
            raise InputError(f"is not an idx file of bytes in {dimensions} dimension(s)")
        shape = np.frombuffer(data, ">u4", dimensions, 4).tolist()
        if len(data) - header != math.prod(shape) or 0 in shape:
            raise InputError(
                f"declares {tuple(shape)} values and holds {len(data) - header}; download it again"
            )
        return np.frombuffer(data, np.uint8, offset=header).reshape(shape)
