"""Maps from one grid to another."""

import math
import warnings
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from spherize import memory
from spherize.errors import InputError
from spherize.grids import Grid, Healpix, Perspective
from spherize.grids.healpix import UNSEEN
from spherize.resampling.plans import KEPT_POINTS, POINT_BYTES, Sampling, blocks
from spherize.resampling.shrinking import coarser, is_coarser_twin, shrink
from spherize.stencil import is_eager, one_call

Maps = TypeVar("Maps", Tensor, NDArray[Any])
Mode = Literal["linear", "bilinear", "nearest"]

# Up to this ratio of pixel sizes, interpolation still reads nearly every source pixel.
SHRINKS_FROM = 1.25
# Past this ratio it is cheaper to average the whole source first. A view reads only a part of it.
HALVES_FROM, VIEW_HALVES_FROM = 3.0, 8.0
MAX_SAMPLES = 64
TOO_LARGE = "use a coarser grid, fewer maps or channels at a time, or a machine with more memory"


def resample(
    maps: Maps,
    source: Grid,
    target: Grid,
    rotation: ArrayLike | Tensor | None = None,
    mode: Mode | None = None,
    fill: float | None = None,
) -> Maps:
    """Maps (..., *source.shape) as (..., *target.shape): `sz.resample` for tensors and arrays."""
    if torch.compiler.is_dynamo_compiling():  # which would trace the planning, and the cache's locks
        return torch.compiler.disable(resample)(maps, source, target, rotation, mode, fill)
    if isinstance(maps, np.ndarray):
        return resample(_shared(maps), source, target, rotation, mode, fill).numpy()
    _check(maps, source, target, mode)
    blends = mode != "nearest" if mode else maps.is_floating_point()
    turn = _checked_rotation(rotation)
    leading = maps.shape[: maps.dim() - len(source.shape)]
    if (source == target and turn is None) or maps.numel() == 0:
        _require(maps, source, target, maps.element_size(), 0)
        return maps.clone() if maps.numel() else maps.reshape(*leading, *target.shape)
    if fill is None:
        fill = math.nan if maps.is_floating_point() else 0

    # Channels that lie together in memory are read together, and come out the same way.
    is_interleaved = bool(leading) and leading[-1] > 1 and maps.stride(len(leading) - 1) == 1
    dtype = "float64" if blends and maps.dtype == torch.float64 else "float32"
    sampling = Sampling(source, target, turn, 4 if blends else 1, 1, dtype)
    averages = mode != "bilinear" and _ratio(source, target) >= SHRINKS_FROM
    _require(maps, source, target, *_bytes_a_value(maps, sampling, is_interleaved))
    rows = maps.reshape(-1, leading[-1] if is_interleaved else 1, source.size).mT
    with one_call():
        rows = (
            _without_missing(rows, sampling, averages, fill) if blends else _sampled(rows, sampling, fill)
        )
    return rows.mT.reshape(*leading, *target.shape)


def _without_missing(rows: Tensor, sampling: Sampling, averages: bool, fill: float) -> Tensor:
    """Blend only the values that are there. A result is missing if most of what it reads is."""
    if rows.dtype in (torch.float16, torch.bfloat16):
        return _without_missing(rows.float(), sampling, averages, fill).to(rows.dtype)
    blend = _averaged if averages else _sampled
    blended = blend(rows, sampling, fill)
    if not rows.is_floating_point() or abs(blended.detach().sum().item()) < 1e15:  # so none read a gap
        return blended
    # The test of each value, a copy of the values, and the sums and masks below.
    _require(rows, sampling.source, sampling.target, rows.element_size() + 3, 4 * rows.element_size())
    present = rows.isfinite()
    present &= (rows < UNSEEN * (1 + 1e-5)) | (rows > UNSEEN * (1 - 1e-5))  # it may have been float32
    if present.all():
        return blended
    del blended
    shares, sums = (
        blend(present.to(rows.dtype), sampling, math.nan),
        blend(rows.where(present, 0), sampling, 0),
    )
    enough = shares >= (0.2 if averages else 0.5) - 1e-6  # an average can stand on less than a point can
    return (sums / shares.where(enough, 1)).where(enough, math.nan).masked_fill(shares.isnan(), fill)


def _averaged(rows: Tensor, sampling: Sampling, fill: float) -> Tensor:
    source, target = sampling.source, sampling.target
    if sampling.rotation is None and is_coarser_twin(source, target):
        return _shrunk(rows, source, target)
    if _ratio(source, target) > (VIEW_HALVES_FROM if isinstance(target, Perspective) else HALVES_FROM):
        middle = coarser(source, min(target.spacing) / 2)
        rows, source = _shrunk(rows, source, middle), middle
    samples = min(math.ceil(_ratio(source, target) - 0.1), MAX_SAMPLES)
    return _sampled(rows, sampling._replace(source=source, samples=samples), fill)


def _shrunk(rows: Tensor, source: Grid, target: Grid) -> Tensor:
    first_pass = 0 if isinstance(source, Healpix) else target.shape[-2] / source.shape[-2]
    _require(rows, source, target, first_pass * rows.element_size(), rows.element_size())
    return shrink(rows, source, target)


def _ratio(source: Grid, target: Grid) -> float:
    """How many times wider the target's pixels are."""
    if type(source) is type(target):
        return max(new / old for old, new in zip(source.spacing, target.spacing, strict=True))
    return max(target.spacing) / min(source.spacing)


def _sampled(rows: Tensor, sampling: Sampling, fill: float) -> Tensor:
    rows, result = rows.contiguous(), None
    for pixels, stencil in blocks(sampling):
        block = stencil.product(rows)
        if isinstance(sampling.source, Perspective):
            uncovered = torch.from_numpy(np.diff(stencil.matrix.indptr) == 0)
            block = block.masked_fill(uncovered.to(block.device)[:, None], fill)
        if block.shape[1] == sampling.target.size:
            return block
        if result is None:
            result = block.new_empty(len(rows), sampling.target.size, rows.shape[2])
        result[:, pixels] = block
    assert result is not None
    return result


def _bytes_a_value(maps: Tensor, sampling: Sampling, is_interleaved: bool) -> tuple[float, float]:
    """What resampling allocates for each value of the source, and for each of the target."""
    size, (source, target, _, taps, *_) = maps.element_size(), sampling
    is_dense = (maps.movedim(-1 - len(source.shape), -1) if is_interleaved else maps).is_contiguous()
    widened = 4 if taps > 1 and size == 2 else 0
    # Autograd holds the plan of every block until the backward pass.
    holds_blocks = maps.requires_grad and torch.is_grad_enabled() and target.size > KEPT_POINTS
    plans = POINT_BYTES * source.size / maps.numel() if holds_blocks else 0
    return widened + (0 if is_dense else size), size + widened + plans


def _require(maps: Tensor, source: Grid, target: Grid, by_source: float, by_target: float) -> None:
    """Refuse what takes too many bytes for each value on the two grids. A GPU refuses by itself."""
    if maps.is_cpu and is_eager(maps):
        size = maps.numel() * (by_source + by_target * target.size / source.size)
        if size >= memory.CHECKED_BYTES:
            memory.require(size, f"resampling from {source} to {target}", TOO_LARGE)


def _shared(array: NDArray[Any]) -> Tensor:
    if np.ma.isMaskedArray(array):
        memory.require(2 * array.size * max(array.itemsize, 4), "filling a masked array", TOO_LARGE)
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    if not array.dtype.isnative or min(array.strides, default=0) < 0:
        memory.require(array.nbytes, "putting an array in native order", TOO_LARGE)
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings(action="ignore"):  # it is only read
        return torch.from_numpy(array)


def _check(maps: Tensor, source: Grid, target: Grid, mode: str | None) -> None:
    if not isinstance(maps, Tensor) or maps.is_complex():
        raise InputError(f"expected a Map, a tensor or an array of real numbers, got {type(maps).__name__}")
    for grid in (source, target):
        if not isinstance(grid, Grid):
            raise InputError(f"expected a grid such as sz.Equirect(256), got {grid!r}")
    if maps.shape[-len(source.shape) :] != source.shape:
        raise InputError(
            f"a map on {source} is (..., {', '.join(map(str, source.shape))}), with its channels first; "
            f"got {tuple(maps.shape)}"
        )
    if mode not in (None, "linear", "bilinear", "nearest"):
        raise InputError(f"the mode is 'linear', 'bilinear' or 'nearest', not {mode!r}")
    if mode in ("linear", "bilinear") and not maps.is_floating_point() and maps.dtype != torch.uint8:
        raise InputError(f"labels of {maps.dtype} cannot be blended; use mode='nearest', or floating point")


def _checked_rotation(rotation: Any) -> tuple[float, ...] | None:
    if rotation is None:
        return None
    try:
        matrix = np.array(rotation.tolist() if isinstance(rotation, Tensor) else rotation, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (3, 3) or not np.abs(matrix @ matrix.T - np.eye(3)).max() < 1e-2:
        raise InputError("a rotation is one 3×3 matrix whose rows are unit vectors at right angles")
    return None if (matrix == np.eye(3)).all() else tuple(matrix.ravel().tolist())
