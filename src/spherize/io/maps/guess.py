"""What a file holds, where nobody says. Labels are few, and lie in patches with sharp borders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spherize.errors import InputError
from spherize.io.maps.map import IGNORED, Kind, distinct

_FEW_LABELS = 64
_FEW_SHADES = 5  # no photo has so few, however dark it is
_SAMPLE = 2**20  # pixels


def kind_of_picture(stored: NDArray[Any], has_palette: bool) -> Kind:
    """`stored` is (H, W, bands) of grey, colours or a palette's indices, then alpha if any."""
    if stored.dtype != np.uint8 and not has_palette:
        return "photo" if stored.dtype == np.uint16 and stored.shape[2] > 2 else "values"
    pixels = stored[:: max(len(stored) // 256, 1), :, : 3 if stored.shape[2] > 2 else 1].astype(np.int32)
    found = distinct(pixels @ 256 ** np.arange(pixels.shape[2], dtype=np.int32))
    steps = np.abs(np.diff(pixels, axis=1)).max(axis=2)
    borders = np.count_nonzero(steps)
    in_patches = borders < 0.2 * steps.size
    if has_palette:
        if in_patches or len(found) <= _FEW_LABELS:
            return "labels"
    elif len(found) > _FEW_LABELS:
        return "photo"
    else:
        are_indices = pixels.shape[2] == 1 and found[found != IGNORED].max(initial=0) < _FEW_LABELS
        if not (in_patches or are_indices):
            return "photo"
        is_gradual = np.count_nonzero(steps == 1) > 0.5 * borders
        if len(found) <= _FEW_SHADES or (in_patches and not is_gradual):
            return "labels"
    raise InputError(
        f"has {len(found)} shades, and may be a photo or a mask; give --kind photo or --kind labels"
    )


def are_labels(values: NDArray[Any]) -> bool:
    """Whether whole numbers (1, ...) are a mask rather than counts. NaN is missing.

    Counts are often mostly 0, which looks like one large patch, so it is the other values that decide.
    """
    if not 0 <= np.fmin.reduce(values, axis=None) < np.fmax.reduce(values, axis=None) <= IGNORED:
        return False
    runs = np.array_split(values.ravel(), -(-values.size // 1024)) if values.size > _SAMPLE else []
    sample = np.concatenate(runs[:: len(runs) // 1024]) if runs else values.ravel()
    sample = sample[~np.isnan(sample)]
    found, counts = np.unique(sample, return_counts=True)
    if not 1 < len(found) <= _FEW_LABELS:
        return False
    is_rare = sample != found[counts.argmax()]
    return bool((sample == np.roll(sample, 1))[is_rare].mean() > 0.6)
