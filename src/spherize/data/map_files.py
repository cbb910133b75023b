"""Making map files ahead of time: of meshes, and of other maps."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike

from spherize.console import note, on_all_cores
from spherize.data.files import files_in
from spherize.errors import InputError, all_or_refuse
from spherize.grids import Grid, as_grid
from spherize.io.maps.map import Kind, Map, Options
from spherize.io.maps.map_file import read_as, write_map
from spherize.io.overwrite import OverwriteGuard
from spherize.io.suffixes import MESH_SUFFIXES, output_stems


def project_files(
    source: str | PathLike[str],
    out: str | PathLike[str],
    grid: Grid | str = "equirect:256",
    channels: str | Sequence[str] = "depth",
    *,
    up: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    r"""Project a mesh file, or every mesh under a folder, and write the maps as .npy files.

    It uses every core. A bad file does not stop the others: they are written, and one `InputError` then
    names each file that failed.

    Args:
        source: A mesh file, or a folder to search.
        out: A folder, in which the maps lie as their meshes do; or a .npy file, for one mesh.
        grid: The maps' grid, as in `project`.
        channels: The kinds of channel, as in `project`.
        up: The meshes' upward axis, as in `project`.
        overwrite: Whether to replace maps that exist. An input is never replaced.

    Returns:
        The paths of the maps. Each holds a float32 array (C, *grid.shape).

    Examples:
        >>> from pathlib import Path
        >>> from tempfile import TemporaryDirectory
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"
        ...     _ = Path(folder, "corner.obj").write_text(text)
        ...     paths = sz.project_files(folder, Path(folder, "maps"), sz.Equirect(8))
        ...     paths[0].name, sz.read_map(paths[0]).shape
        ('corner.npy', (1, 8, 16))
    """
    from spherize.io.shapes.mesh_file import read_mesh  # here, so that `resample_file` does not wait for it
    from spherize.meshes import Projection

    projection = Projection.of(as_grid(grid), channels)
    targets = _targets(Path(source), Path(out))
    guard = OverwriteGuard(targets, overwrite)
    guard.check(*targets.values())

    def write(mesh: Path) -> Path:
        map = Map(projection(read_mesh(mesh, up)), projection.grid)
        guard.check(targets[mesh])
        write_map(targets[mesh], map)
        return targets[mesh]

    return all_or_refuse(on_all_cores(write, list(targets), "Projecting"))


def _targets(source: Path, out: Path) -> dict[Path, Path]:
    """Where each mesh's map goes."""
    if not source.is_dir():
        if out.is_dir() or not out.suffix:
            return {source: out / f"{source.stem}.npy"}
        if out.suffix.lower() != ".npy":
            raise InputError(f"{out}: a map is written as .npy; `spherize show` draws a picture")
        return {source: out}
    if out.suffix.lower() == ".npy" or out.is_file():
        raise InputError(f"{out}: the maps of a folder go to a folder, not to one file")
    meshes = files_in(source, MESH_SUFFIXES)
    stems = output_stems([mesh.relative_to(source) for mesh in meshes])
    return {mesh: out / f"{stem}.npy" for mesh, stem in zip(meshes, stems, strict=True)}


def resample_file(
    path: str | PathLike[str],
    out: str | PathLike[str],
    grid: Grid | str,
    rotation: ArrayLike | None = None,
    *,
    kind: Kind | None = None,
    source: Grid | str | None = None,
    order: str | None = None,
    coverage: str | None = None,
    missing: Sequence[float] | None = None,
    overwrite: bool = False,
) -> Path:
    """Read a map file, put it on another grid, and write it.

    Args:
        path: A panorama, a mask, a depth map, a HEALPix FITS file or a NumPy file.
        out: The file to write, in any format of `write_map` that keeps the values.
        grid: The new grid.
        rotation: A 3×3 matrix that turns the content, as in `resample`.
        kind: What the file holds, as in `read_map`.
        source: The file's grid, as in `read_map`.
        order: The order of a bare HEALPix array, as in `read_map`.
        coverage: The degrees of a partial panorama, as in `read_map`.
        missing: The values that stand for none, as in `read_map`.
        overwrite: Whether to replace `out` if it exists. The input is never replaced.

    Returns:
        The path `out`, which holds a map (C, *grid.shape).

    Examples:
        >>> from tempfile import TemporaryDirectory
        >>> import torch
        >>> import spherize as sz
        >>> with TemporaryDirectory() as folder:
        ...     sz.write_map(f"{folder}/room.jpg", torch.rand(3, 16, 32))
        ...     sz.read_map(sz.resample_file(f"{folder}/room.jpg", f"{folder}/room.npy", "healpix:3")).shape
        (3, 768)
    """
    path, out = Path(path), Path(out)
    guard = OverwriteGuard([path], overwrite)
    guard.check(out)
    target, own = as_grid(grid), as_grid(source) if source else None
    marks = None if missing is None else tuple(missing)
    map = read_as(path, kind, Options(order, coverage, marks, own, target))
    if kind is None and "labels" in map.kind:
        note(f"{path}: taken for labels, which are not blended; --kind says otherwise")
    moved = map.on(target, rotation)
    guard.check(out)
    write_map(out, moved)
    return out
