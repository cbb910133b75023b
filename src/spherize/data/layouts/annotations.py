"""Labels in formats that are not read. They are named, so that their folders are not taken for classes."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from os import SEEK_END
from pathlib import Path

from spherize.console import note
from spherize.errors import InputError
from spherize.io.text import without_bom

CLASS_LAYOUTS = "<class>/*, <class>/{train,test}/* or {train,val,test}/<class>/*"
MASK_LAYOUTS = "{images,masks}/<name>.* or Pascal VOC's {JPEGImages,SegmentationClass}/<name>.*"
# By suffix, each format with what only its files hold.
_FORMATS = {
    ".json": {
        "LabelMe": rb'"(shape_type|imagePath)"\s*:|"shapes"\s*:\s*\[',
        "COCO": rb'"category_id"\s*:|"(annotations|categories)"\s*:\s*\[',
    },
    ".txt": {"YOLO": rb"\A\s*\d+([ \t]+[01](\.\d*)?(e-\d+)?){4,}\s*?([\r\n]|\Z)"},
    ".xml": {"Pascal VOC boxes": rb"<bndbox>", "LabelMe": rb"<pt>", "CVAT XML": rb"<annotations>"},
    ".yaml": {"YOLO": rb"(?ms)\A(?=.*^names\s*:).*^train\s*:"},
}
LABEL_SUFFIXES = tuple(_FORMATS)
_FILES_TRIED, _BYTES_TRIED = 50, 2**16  # of each suffix, and at each end of a file
_IMAGES = re.compile(
    r"(jpeg_?)?images?|imgs?|rgb|inputs?|leftimg8bit|obj_\w+_data|(train|val|test)\d{4}", re.I
)
_LABELS = re.compile(
    r"(labels?|masks?|ann(otation)?s?|gt(fine)?|ground_?truth|seg(mentations?)?)(_\w+)?", re.I
)


def holds_images(name: str) -> bool:
    """Whether a folder's name says what its files are for, and not what they show."""
    return bool(_IMAGES.fullmatch(name))


def refuse_annotations(files: Sequence[Path]) -> None:
    if found := _annotation_in(files):
        raise InputError(
            f"{found}; export them as PNG masks, laid out as {MASK_LAYOUTS}, or lay classes out as "
            f"{CLASS_LAYOUTS}"
        )


def check_class_names(folder: Path, classes: Collection[str], files: Sequence[Path]) -> None:
    images, labels = (sorted(filter(pattern.fullmatch, classes)) for pattern in (_IMAGES, _LABELS))
    if images or len(classes) < 2:
        refuse_annotations(files)
    if images and labels:
        raise InputError(
            f"{folder}: has {images[0]!r} and {labels[0]!r}, which are images and their labels, not two "
            f"classes; name the folders as in {MASK_LAYOUTS}"
        )
    if found := _annotation_in(files):
        note(f"warning: {found}; the folders' names are taken for the classes")


def _annotation_in(files: Sequence[Path]) -> str | None:
    for suffix, formats in _FORMATS.items():
        for path in [path for path in files if path.name.lower().endswith(suffix)][:_FILES_TRIED]:
            text = _ends(path)
            if name := next((name for name, mark in formats.items() if re.search(mark, text)), None):
                return f"{path}: has labels in a format that is not read ({name})"
    return None


def _ends(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        head = file.read(_BYTES_TRIED)
        file.seek(max(file.seek(0, SEEK_END) - _BYTES_TRIED, len(head)))
        return without_bom(head + file.read())
    return b""
