"""Checks on the counts in a mesh file's header."""

from spherize.errors import InputError
from spherize.meshes.mesh import MAX_FACES


def check_declared(faces: int) -> None:
    if faces > MAX_FACES:
        raise InputError(f"declares {faces:,} faces, and the limit is {MAX_FACES:,}; simplify it")


def check_found(what: str, declared: int, found: int) -> None:
    if found < declared:
        raise InputError(f"declares {declared:,} {what} but ends after {found:,}; copy or export it again")
