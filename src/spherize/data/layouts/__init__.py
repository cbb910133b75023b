"""The ways in which a folder can hold a data set, one a module."""

from pathlib import Path

from spherize.data.dataset import Dataset
from spherize.data.files import INPUT_SUFFIXES, child, entries
from spherize.data.layouts.archive import unpacked
from spherize.data.layouts.class_folders import ClassFolders, is_wrapper
from spherize.data.layouts.mnist import Mnist, idx_files
from spherize.data.layouts.pairs import MaskFolders, TargetFolders, paired_splits
from spherize.data.layouts.stanford import Stanford, areas
from spherize.data.layouts.table import TABLE, Table


def open_dataset(folder: Path, fold: int | None = None) -> Dataset:
    """Tell the task from the layout."""
    if folder.suffix.lower() == ".zip" and folder.is_file():
        return open_dataset(unpacked(folder), fold)
    if areas(folder):
        return Stanford(folder, fold or 1)
    if idx_files(folder):
        return Mnist(folder)
    if child(folder, TABLE):
        return Table(folder)
    for layout in (MaskFolders, TargetFolders):
        if splits := paired_splits(folder, layout.side):
            return layout(folder, splits)
    inner, loose = entries(folder, INPUT_SUFFIXES)
    if (
        len(inner) == 1
        and not loose
        and (child(inner[0], TABLE) or idx_files(inner[0]) or is_wrapper(inner[0]))
    ):
        return open_dataset(inner[0], fold) if not inner[0].is_symlink() else ClassFolders(inner[0])
    return ClassFolders(folder)
