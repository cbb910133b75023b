"""What a file's name says of its format."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

GLTF_SUFFIXES = (".gltf", ".glb")
MESH_SUFFIXES = (".off", ".obj", ".stl", ".ply", *GLTF_SUFFIXES, ".step", ".stp")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")
FITS_SUFFIXES = (".fits", ".fit", ".fits.gz", ".fit.gz")
MAP_SUFFIXES = (*IMAGE_SUFFIXES, *FITS_SUFFIXES, ".npy")

# Formats that users may take for inputs, and that no reader here knows. They are counted, not passed over.
_CAD = "3dm brep catpart dwg dxf f3d fcstd iam ifc iges igs ipt jt prt sat sldasm sldprt stpz x_b x_t"
_SHAPES = (
    "3ds 3mf abc amf blend c4d dae drc fbx lwo max msh skp usd usda usdc usdz vrml vtk vtp vtu wrl x3d"
)
_POINTS = "e57 las laz pcd pts xyz"
_MAPS = "avif bmp dng exr fts fz gif grb grb2 grib grib2 h5 hdf5 hdr heic heif insp jp2 jxl nc npz ppm"
UNREAD_MESH_SUFFIXES = (
    *(f".{name}" for name in f"{_CAD} {_SHAPES} {_POINTS}".split()),
    *(f"{suffix}.gz" for suffix in MESH_SUFFIXES),
)
UNREAD_MAP_SUFFIXES = tuple(f".{name}" for name in _MAPS.split())


def suffix_of(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def output_stems(paths: Sequence[Path]) -> list[Path]:
    """A name for each file's result. Files that differ only in their suffix keep it."""
    stems = [path.with_name(stem_of(path)) for path in paths]
    while True:  # `a.obj` with its suffix is `a.obj.stl` without
        uses = Counter(str(stem).lower() for stem in stems)
        longer = [s if uses[str(s).lower()] == 1 else path for s, path in zip(stems, paths, strict=True)]
        if longer == stems:
            return stems
        stems = longer
