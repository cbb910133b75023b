"""Checks that a network treats every longitude alike, for tests of your own networks.

Each takes a module or a function of maps, and raises an `AssertionError` that says what differs. A module
is run in evaluation mode and left as it was.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from spherize._conv.window import shape_of
from spherize._ops.face_layout import is_nested
from spherize.conversion.dry_run import dry_run
from spherize.errors import InputError

__all__ = ["assert_rotates", "assert_seamless", "quarter_turn"]

Network = Callable[[Tensor], Any]


def assert_seamless(
    network: Network, maps: Tensor, columns: int | None = None, tolerance: float = 1e-4
) -> None:
    """Check that rolling equirect maps rolls each output map, and leaves other outputs as they were.

    Args:
        network: A module or a function of maps. It may return tensors in any container or result object.
        maps: Equirect maps (B, C, H, W).
        columns: How far to roll; by default half the width. It must be a multiple of the network's stride.
        tolerance: The difference that is allowed, relative to each output's largest value.

    Raises:
        AssertionError: An output does not follow the roll.

    Examples:
        >>> import spherize as sz
        >>> assert_seamless(sz.convert(nn.Conv2d(3, 8, 3, padding=1)), torch.randn(1, 3, 8, 16))
    """
    if maps.dim() != 4:
        raise InputError(f"expected equirect maps (batch, channels, height, width), got {shape_of(maps)}")
    width = maps.shape[3]
    shift = width // 2 if columns is None else columns

    def roll(y: Tensor) -> Tensor:
        if y.dim() != 4 or y.shape[3] == 1:
            return y
        steps, rest = divmod(shift * y.shape[3], width)
        if rest:
            raise InputError(f"{shift} of {width} columns is no whole number of an output's {y.shape[3]}")
        return y.roll(steps, 3)

    _assert_commutes(network, maps, roll, f"a roll by {shift} columns", tolerance)


def assert_rotates(network: Network, maps: Tensor, tolerance: float = 1e-4) -> None:
    """Check that each quarter turn about z turns the output maps alike.

    Args:
        network: A module or a function of maps. It may return tensors in any container or result object.
        maps: Equirect maps (B, C, H, W), or NESTED HEALPix maps (B, C, 12·4^level).
        tolerance: The difference that is allowed, relative to each output's largest value.

    Raises:
        AssertionError: An output does not follow a turn.

    Examples:
        >>> import spherize as sz
        >>> assert_rotates(sz.convert(nn.Conv2d(3, 8, 3), "healpix"), torch.randn(1, 3, 192))
    """
    for turns in (1, 2, 3):
        if is_nested(maps):
            turn = lambda y, turns=turns: quarter_turn(y, turns) if is_nested(y) else y  # noqa: E731
            _assert_commutes(network, maps, turn, f"a turn by {90 * turns}°", tolerance)
        else:
            assert_seamless(network, maps, turns * maps.shape[-1] // 4, tolerance)


def quarter_turn(maps: Tensor, turns: int = 1) -> Tensor:
    """Turn HEALPix maps eastward about z, which moves whole faces and so is exact.

    Args:
        maps: NESTED maps (..., 12·4^level).
        turns: How many times to turn by 90°.

    Returns:
        Maps of the same shape.

    Examples:
        >>> quarter_turn(torch.arange(12))[:4]
        tensor([3, 0, 1, 2])
    """
    return maps.unflatten(-1, (3, 4, -1)).roll(turns, -2).flatten(-3)


def _assert_commutes(
    network: Network, maps: Tensor, move: Callable[[Tensor], Tensor], name: str, tolerance: float
) -> None:
    with dry_run(network) if isinstance(network, nn.Module) else nullcontext(), torch.no_grad():
        still, moved = (list(_tensors(network(x), "output")) for x in (maps.clone(), move(maps)))
    pairs = [(path, y, z) for (path, y), (_, z) in zip(still, moved, strict=True) if y.numel()]
    if not pairs:
        raise InputError("the network returned nothing that holds a tensor to compare")
    for path, y, z in pairs:
        error, scale = (z.double() - move(y).double()).abs().max(), y.double().abs().max()
        if not error <= tolerance * scale:
            raise AssertionError(
                f"{path} {shape_of(y)} does not follow {name}: it differs by "
                f"{float(error / scale):.2g} of its largest value, and {tolerance:g} is allowed"
            )


def _tensors(value: Any, path: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    """Those in any container or result object, such as a distribution, with the way to each."""
    if isinstance(value, Tensor):
        yield path, value
    elif id(value) not in above and not callable(value):
        if isinstance(value, Mapping | list | tuple):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            parts = [(f"[{key!r}]", part) for key, part in items]
        else:
            parts = [(f".{key}", part) for key, part in getattr(value, "__dict__", {}).items()]
        for step, part in parts:
            yield from _tensors(part, path + step, (*above, id(value)))
