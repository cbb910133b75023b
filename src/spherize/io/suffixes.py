"""What a file's name says of its format."""

from pathlib import Path

GLTF_SUFFIXES = (".gltf", ".glb")
MESH_SUFFIXES = (".off", ".obj", ".stl", ".ply", *GLTF_SUFFIXES, ".step", ".stp")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
FITS_SUFFIXES = (".fits", ".fit", ".fits.gz", ".fit.gz")
MAP_SUFFIXES = (*IMAGE_SUFFIXES, *FITS_SUFFIXES, ".npy")


def suffix_of(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]
