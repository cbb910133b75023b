"""The grid of an array, from its shape. Channels may come first or last."""

from typing import NamedTuple

from spherize.errors import InputError
from spherize.grids import Equirect, Grid, Healpix
from spherize.io.maps.coverage import same_aspect
from spherize.io.maps.map import Options


class Layout(NamedTuple):
    grid: Grid
    channels: int
    has_channels_last: bool = False


def layout_of(
    shape: tuple[int, ...], options: Options, photo_size: tuple[int, int] | None = None
) -> Layout:
    """`photo_size` is that of the photo whose mask or depth this is, if any."""
    if options.source:
        return layout_on(options.source, shape)
    for size in (shape[-2:], shape[:2]) if photo_size and len(shape) in (2, 3) else ():
        if photo_size and same_aspect(size, photo_size):
            return layout_on(Equirect(*size), shape)
    if len(shape) > 3:
        raise InputError(f"has the shape {shape}, and a map is (channels, height, width); save one a file")
    return _of_three(shape, options) if len(shape) == 3 else _of_two(shape, options)


def layout_on(grid: Grid, shape: tuple[int, ...]) -> Layout:
    if shape == grid.shape:
        return Layout(grid, 1)
    if shape[1:] == grid.shape:
        return Layout(grid, shape[0])
    if shape[:-1] == grid.shape:
        return Layout(grid, shape[-1], True)
    raise InputError(f"has the shape {shape}, which is no map (channels, *{grid.shape}) on {grid}")


def _of_two(shape: tuple[int, ...], options: Options) -> Layout:
    """A map of latitude and longitude, or HEALPix maps, whose pixels outnumber their channels."""
    healpix = Healpix.of_length(max(shape))
    if len(shape) == 1:
        if healpix is None:
            raise InputError(f"has {shape[0]} values, which is no HEALPix map's 12·4^level")
        return Layout(healpix, 1)
    if healpix is None and options.order:
        healpix = Healpix.of_length(shape[1])
    if healpix is None:
        return Layout(_checked(shape, shape), 1)
    # For a model of one HEALPix field, many rows are more likely a batch than one flat map.
    is_one = options.channels == 1 and (spans_sphere(shape) or not isinstance(options.needed, Healpix))
    if not is_usual(shape) or (options.order and not is_one):
        return layout_on(healpix, shape)
    if spans_sphere(shape) or is_one:
        return Layout(_equirect(*shape), 1)
    raise InputError(
        f"has the shape {shape}, which fits one map on {_equirect(*shape)} and {shape[0]} on {healpix}; "
        f"for the first, give --from {_equirect(*shape)} or save it as {(1, *shape)}, and for the second, "
        "give --order nested or ring"
    )


def _of_three(shape: tuple[int, ...], options: Options) -> Layout:
    first, last = shape[1:], shape[:2]
    if spans_sphere(first):
        is_last = is_usual(last) and shape[0] != options.channels == shape[2]
    elif not (is_usual(first) and is_usual(last)):
        is_last = is_usual(last) or (not is_usual(first) and shape[2] < shape[0])
    elif shape[0] != shape[2] and options.channels in (shape[0], shape[2]):
        is_last = options.channels == shape[2]
    else:
        one, other = _equirect(*first), _equirect(*last)
        raise InputError(
            f"has the shape {shape}, which fits {shape[0]} maps on {one} and {shape[2]} on {other}; give "
            f"--from {one} or --from {other} (to train, --set channels=fields:{shape[0]} or {shape[2]})"
        )
    return Layout(_checked(last if is_last else first, shape), shape[2 if is_last else 0], is_last)


def spans_sphere(size: tuple[int, ...]) -> bool:
    return size[1] in (2 * size[0], 2 * size[0] - 2)


def is_usual(size: tuple[int, ...]) -> bool:
    """Whether global data comes in that height and width."""
    height, width = size
    return height > 1 and (spans_sphere(size) or 8 <= height <= width <= 2.5 * height)


def _checked(size: tuple[int, ...], shape: tuple[int, ...]) -> Equirect:
    height, width = size
    if not height <= width <= 16 * height:
        raise InputError(
            f"has the shape {shape}, and {height} × {width} is neither HEALPix nor a usual global grid; "
            f"put latitude before longitude, or give --from equirect:{height}x{width}"
        )
    return _equirect(height, width)


def _equirect(height: int, width: int) -> Equirect:
    """Rows lie on the poles if only then they are a round step apart, as 145 rows are 1.25°."""
    is_round = height > 18 and 1440 % (height - 1) == 0 and width != 2 * height
    return Equirect(height, width, poles=width == 2 * height - 2 or is_round)
