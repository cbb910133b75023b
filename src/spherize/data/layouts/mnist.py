"""MNIST's four idx files."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.data.dataset import Dataset, Prepared, class_indices
from spherize.data.digits import Digits
from spherize.data.readers import DIGIT, PreprocessConfig
from spherize.data.samples import Samples
from spherize.errors import InputError, naming
from spherize.io.maps.idx import read_idx

_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_.](images|labels)[-_.]idx[13][-_.]ubyte(?:\.gz)?", re.I)


class Mnist(Dataset):
    task = "classification"
    default_recipe = "stm-mnist"

    def __init__(self, folder: Path) -> None:
        self.folder, self.split_names = folder, ["train", "test"]
        self.digits = {split: read_digits(folder, split) for split in self.split_names}

    def defaults(self) -> dict[str, Any]:
        return {"channels": DIGIT}

    def prepare(
        self,
        splits: Sequence[str],
        reading: PreprocessConfig,
        outputs: list[str] | None = None,
        skip_bad: bool = False,
    ) -> Prepared:
        if reading.channels != DIGIT:
            raise InputError(
                f"{self.folder}: holds MNIST's digits, and this recipe is not for them; use stm-mnist"
            )
        classes = outputs or sorted(map(str, np.unique(self.digits["train"][1]).tolist()))
        samples, digest = {}, hashlib.sha256()
        for split in splits:
            images, labels = self.digits[split]
            indices = class_indices(self.folder, list(map(str, labels.tolist())), classes)
            samples[split] = Samples(np.arange(len(labels)), Digits(split, images, reading.grid), indices)
            digest.update(images.tobytes() + labels.tobytes())
        return Prepared(samples, classes, digest.hexdigest())


def idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """MNIST's files in `folder`, by split and by "images" or "labels"."""
    with naming(folder):
        named = [(_NAME.fullmatch(path.name), path) for path in sorted(folder.iterdir()) if path.is_file()]
    return {
        ("train" if name[1].lower() == "train" else "test", name[2].lower()): path
        for name, path in named
        if name and not path.name.startswith(".")
    }


def read_digits(folder: Path, split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """One split's images and labels."""
    files = idx_files(folder)
    for kind, dimensions in (("images", 3), ("labels", 1)):
        if (split, kind) not in files:
            name = f"{'t10k' if split == 'test' else split}-{kind}-idx{dimensions}-ubyte"
            raise InputError(f"{folder}: lacks {name}, one of MNIST's four files")
    images, labels = read_idx(files[split, "images"], 3), read_idx(files[split, "labels"], 1)
    if len(images) != len(labels):
        raise InputError(f"{files[split, 'labels']}: has {len(labels)} labels for {len(images)} images")
    return images, labels
