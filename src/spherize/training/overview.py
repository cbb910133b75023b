"""What a run is about to do, in words."""

from spherize.data.readers import Maps
from spherize.data.samples import Cached, Samples
from spherize.errors import naming
from spherize.grids import Grid, Healpix
from spherize.recipes.schema import Recipe

OUTPUTS_NAMED = 20


def overview(recipe: Recipe, outputs: list[str]) -> list[str]:
    kind = ("target", "targets") if "regression" in recipe.task else ("class", "classes")
    names = ", ".join(outputs[:OUTPUTS_NAMED]) + ", ..." * (len(outputs) > OUTPUTS_NAMED)
    return [
        f"Task: {recipe.task}, with {len(outputs)} {kind[len(outputs) > 1]}: {names}",
        f"Input: {recipe.channels}, on the grid {recipe.grid}"
        + f", aligned by {recipe.align}" * bool(recipe.align),
    ]


def reduction(samples: Samples) -> str | None:
    """How much finer than the run's grid the files are. Only the largest is opened again."""
    source = samples.inputs
    if not isinstance(source, Cached) or not isinstance(reader := source.cache.reader, Maps):
        return None
    with naming(source.folder):
        largest = max(source.items, key=lambda item: item.path.stat().st_size)
    map = reader.framed(largest)[1]
    own = map.coverage.canvas(*map.image_size)[0] if map.image_size else map.grid
    if own.size <= source.grid.size:
        return None
    return (
        f"Files are reduced to {_pixels(source.grid)}: the largest, {largest.path.name}, from "
        f"{_pixels(own)}. A finer --grid keeps more"
    )


def _pixels(grid: Grid) -> str:
    size = f"nside {grid.nside}" if isinstance(grid, Healpix) else " × ".join(map(str, grid.shape[::-1]))
    return f"{grid} ({size})"
