"""Which layout a folder has."""

from pathlib import Path

from spherize.data.dataset import Dataset
from spherize.data.files import INPUT_SUFFIXES, child, entries
from spherize.data.layouts.annotations import LABEL_SUFFIXES, holds_images, refuse_annotations
from spherize.data.layouts.archive import unpacked
from spherize.data.layouts.class_folders import ClassFolders, check_outside, is_wrapper
from spherize.data.layouts.mnist import Mnist, idx_files
from spherize.data.layouts.pairs import MaskFolders, TargetFolders, paired_splits
from spherize.data.layouts.stanford import Stanford, areas
from spherize.data.layouts.table import TABLE, Table
from spherize.data.layouts.voc import Voc, voc_splits


def open_folder(folder: Path, fold: int | None = None, out: Path | None = None) -> Dataset:
    """Tell the task from the layout. `out` is where a run is to go, which must not change the layout."""
    if folder.suffix.lower() == ".zip" and folder.is_file():
        return open_folder(unpacked(folder), fold, out)
    if areas(folder):
        return Stanford(folder, fold or 1)
    if idx_files(folder):
        return Mnist(folder)
    if child(folder, TABLE):
        return Table(folder)
    for layout in (MaskFolders, TargetFolders):
        if splits := paired_splits(folder, layout.side):
            return layout(folder, splits)
    if splits := voc_splits(folder):
        return Voc(folder, splits)
    inner = _wrapped(folder)
    if out and not (inner and out.resolve().is_relative_to(inner.resolve())):
        check_outside(folder, out)
    return open_folder(inner, fold, out) if inner else ClassFolders(folder)


def _wrapped(folder: Path) -> Path | None:
    """The lone folder that holds the data set, as when an archive unpacks."""
    folders, loose = entries(folder, INPUT_SUFFIXES)
    if (
        len(folders) != 1 or loose or folder.resolve().is_relative_to(folders[0].resolve())
    ):  # a link back up
        return None
    (inner,) = folders
    if holds_images(inner.name):
        refuse_annotations(entries(folder, LABEL_SUFFIXES)[1])
    return inner if child(inner, TABLE) or idx_files(inner) or is_wrapper(inner) else None
