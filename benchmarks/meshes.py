"""The meshes that a benchmark runs on."""

import argparse
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from spherize.demo.furniture import write_furniture


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "folder", type=Path, nargs="?", help="class folders of OFF files, such as ModelNet10"
    )
    return options


@contextmanager
def given_or_generated(folder):
    if folder is not None:
        yield folder
        return
    print("On the demo's meshes, which are small; pass MESHES=<folder> for a real data set")
    with TemporaryDirectory() as generated:
        write_furniture(Path(generated), {"train": 30})
        yield Path(generated)
