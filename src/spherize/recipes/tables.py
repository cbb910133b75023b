"""A recipe's keys as nested dicts, before they are checked, and how one such table overrides another."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spherize.errors import InputError
from spherize.grids import Equirect, Grid, Healpix, network_grid

Table = dict[str, Any]
DEFAULT_MODEL, DEFAULT_GRID = "compact", "equirect:64"


class Layers(NamedTuple):
    """Where a recipe's keys come from. It matters where some must give way to a network."""

    name: str
    chosen: Table  # all that its files say
    own: Table  # what the user's own files say
    options: Table

    def with_options(self, options: Table) -> "Layers":
        return self._replace(options=merged(self.options, options))

    @property
    def title(self) -> str:
        return f"recipe {self.name}".strip() + " with the options given" * bool(self.options)

    def stated(self, key: str) -> Any:
        """The user's own value for a key, or None."""
        return self.options.get(key, self.own.get(key))


def table_of(keys: Mapping[str, Any]) -> Table:
    """A table from Python's keywords, which may be dotted.

    >>> table_of({"optimiser.learning_rate": 1e-4, "grid": Healpix(3)})
    {'optimiser': {'learning_rate': 0.0001}, 'grid': 'healpix:3'}
    """
    names = sorted(keys, key=lambda name: name != "model")  # first, since a new model drops its options
    return reduce(_with_key, ((name, plain(keys[name], name)) for name in names), {})


def plain(value: Any, key: str) -> Any:
    """`value` as a TOML file would give it."""

    def simplified(item: Any) -> Any:
        if isinstance(item, np.generic | np.ndarray):
            return item.tolist()
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        raise InputError(f"`{key}` cannot hold the type {type(item).__name__}, since a recipe is text")

    if isinstance(value, Grid):
        return str(value)
    if isinstance(value, Mapping):
        return {name: plain(item, key) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, key) for item in value]
    if isinstance(value, msgspec.Struct):
        return plain(msgspec.structs.asdict(value), key)
    return value if type(value) is str else msgspec.to_builtins(value, enc_hook=simplified)


def parse_settings(settings: Iterable[str]) -> Table:
    """A table from `KEY=VALUE` texts, where a key may be dotted and a word needs no quotes.

    >>> parse_settings(["optimiser.learning_rate=1e-4", "test_rotations=so3"])
    {'optimiser': {'learning_rate': 0.0001}, 'test_rotations': 'so3'}
    """
    return reduce(_with_key, map(_parsed, settings), {})


def _parsed(setting: str) -> tuple[str, Any]:
    key, equals, text = map(str.strip, setting.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key, text


def _with_key(table: Table, pair: tuple[str, Any]) -> Table:
    key, value = pair
    return merged(table, reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value))


def merged(base: Table, over: Table) -> Table:
    table = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            table[key] = merged(base[key], over[key])
    if over.get("model", base.get("model")) != base.get("model"):  # options belong to their model
        table["model_options"] = over.get("model_options", {})
    return table


def overridden(base: Table, over: Table) -> Table:
    """As `merged`; and where only one of the grid and the method changes, the other moves to fit."""
    return merged(base, matching(base, over))


def matching(base: Table, over: Table) -> Table:
    grid, method = network_grid(str(over.get("grid", base.get("grid", DEFAULT_GRID)))), over.get("method")
    on_healpix = isinstance(grid, Healpix)
    if method is None:
        return over if (base.get("method") == "healpix") == on_healpix else over | {"method": "auto"}
    if "grid" in over or method == "auto" or (method == "healpix") == on_healpix:
        return over
    if isinstance(grid, Healpix):
        return over | {"grid": str(Equirect(2 * grid.nside))}
    return over | {"grid": str(Healpix(max(0, round(math.log(grid.size / 12, 4)))))}
