"""Recipes from TOML files and from options."""

import math
import re
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec

from spherize.console import note
from spherize.errors import InputError, naming
from spherize.grids import Equirect, Healpix, network_grid
from spherize.io.text import read_text
from spherize.recipes.schema import Recipe
from spherize.training.transfer import is_trained, keys_to_start_from

Table = dict[str, Any]
BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.toml"))}
# A joined model's parts see the same samples, drawn in the same way, as the layer that joins them.
_SHARED_WITH_PARTS = (
    "task",
    "grid",
    "method",
    "up",
    "standardise",
    "train_rotations",
    "test_rotations",
    "validation_fraction",
    "seed",
)
_SCORES = {"classification": ("accuracy", "loss"), "segmentation": ("miou", "accuracy", "loss")}


def read_recipe(source: str, options: Table | None = None, defaults: Table | None = None) -> Recipe:
    """A built-in recipe or a TOML file. `options` replace its values, and `defaults` fill its gaps."""
    options = options or {}
    chosen, own = (_table(source, Path(), frozenset(), built_in) for built_in in (True, False))
    with naming(f"recipe {source}" + " with the options given" * bool(options)):
        table = _merged(
            defaults or {}, _matching(defaults, chosen) if defaults and "method" in chosen else chosen
        )
        if is_trained(model := str(options.get("model", table.get("model", Recipe().model)))):
            options = {key: value for key, value in options.items() if key != "model"}
            table, options = _starting_from(model, table, chosen, own, options)
        recipe = _typed(_with_parts(_merged(table, _matching(table, options)), options))
        _check_score((own | options).get("select_by", "loss"), table.get("task"))
        return recipe


def _starting_from(
    name: str, table: Table, chosen: Table, own: Table, options: Table
) -> tuple[Table, Table]:
    """The table and the options of a run that starts from a trained model.

    The user's `own` files count as options, which always hold. The rest of the `chosen` recipe gives way
    only where the weights need it, and that is said.
    """
    needed, suggested = keys_to_start_from(name)
    replaced = {"model", "parts", "pretrained", "start_from"}
    if table.get("model", Recipe().model) not in (name, needed["model"]):
        replaced.add("model_options")  # they are another network's
    kept = {key: own[key] for key in own.keys() & needed.keys() - replaced}
    changes = [
        key if isinstance(value, dict | list) else f"{key} = {value!r} in place of {chosen[key]!r}"
        for key, value in needed.items()
        if chosen.get(key, value) not in (value, name, kept.get(key))
        if key == "model_options" or key not in options
    ]
    if changes:
        note(f"To fit the weights of {name}, the recipe changes: {'; '.join(changes)}")
    if "fold" not in table:  # this data has none
        suggested.pop("fold", None)
    table = table | {key: chosen.get(key, value) for key, value in suggested.items()} | needed
    return table, _merged(
        kept, _matching(table | kept, options) if "grid" in options or "method" in options else options
    )


def _check_score(select_by: str, task: str | None) -> None:
    scores = _SCORES.get(task or "segmentation", ("loss",))
    if select_by not in scores:
        raise InputError(
            f"{task} has no {select_by} to select an epoch by; set select_by to {' or '.join(scores)}"
        )


def parse_settings(settings: Iterable[str]) -> Table:
    """A table from `KEY=VALUE` texts, where a key may be dotted and a word needs no quotes.

    >>> parse_settings(["optimiser.learning_rate=1e-4", "test_rotations=so3"])
    {'optimiser': {'learning_rate': 0.0001}, 'test_rotations': 'so3'}
    """
    table: Table = {}
    for setting in settings:
        key, equals, text = map(str.strip, setting.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        table = _merged(table, reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value))
    return table


def _table(source: str, folder: Path, within: frozenset[Path], built_in: bool) -> Table:
    """Without `built_in`, only what the user's own files say."""
    if source.lower() in BUILT_IN and not built_in:
        return {}
    path = BUILT_IN.get(source.lower(), folder / source)
    if not path.is_file():
        raise InputError(f"{path}: no such recipe file; the built-in recipes are {', '.join(BUILT_IN)}")
    with naming(path):
        if path.resolve() in within:
            raise InputError("extends itself")
        try:
            table = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"is not valid TOML: {error}") from error
        if not table:
            raise InputError("is empty")
        return _extended(table, path.parent, within | {path.resolve()}, built_in)


def _extended(table: Table, folder: Path, within: frozenset[Path], built_in: bool) -> Table:
    parts = table.get("parts")
    if isinstance(parts, list) and all(isinstance(part, dict) for part in parts):
        table["parts"] = [_extended(part, folder, within, built_in) for part in parts]
    if "extends" not in table:
        return table
    base = _table(str(table.pop("extends")), folder, within, built_in)
    return _merged(base, _matching(base, table) if built_in else table)


def _merged(base: Table, over: Table) -> Table:
    merged = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(base[key], over[key])
    if over.get("model", base.get("model")) != base.get("model"):  # options belong to their model
        merged["model_options"] = over.get("model_options", {})
    return merged


def _matching(base: Table, over: Table) -> Table:
    """Where only one of the grid and the method changes, move the other to fit."""
    grid, method = network_grid(str(over.get("grid", base.get("grid", Recipe().grid)))), over.get("method")
    on_healpix = isinstance(grid, Healpix)
    if method is None:
        return over if (base.get("method") == "healpix") == on_healpix else over | {"method": "auto"}
    if "grid" in over or method == "auto" or (method == "healpix") == on_healpix:
        return over
    if isinstance(grid, Healpix):
        return over | {"grid": str(Equirect(2 * grid.nside))}
    return over | {"grid": str(Healpix(max(0, round(math.log(grid.size / 12, 4)))))}


def _with_parts(table: Table, options: Table) -> Table:
    parts = table.get("parts")
    if not parts or not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        return table
    shared = {key: table.get(key, getattr(Recipe(), key)) for key in _SHARED_WITH_PARTS}
    shared["model_options"] = table.get("model_options", {})
    shared |= {
        key: options[key] for key in options.keys() - {"model", "model_options", "channels", "parts"}
    }
    parts = [_merged(part, shared) for part in parts]
    channels = ",".join(str(part.get("channels", "depth")) for part in parts)
    if options.get("channels", channels) != channels:
        raise InputError(f"its parts read {channels!r}, so other channels do not fit")
    return table | {
        "parts": parts,
        "channels": channels,
        "latitude": any(part.get("latitude") for part in parts),
    }


def _typed(table: Table) -> Recipe:
    try:
        return msgspec.convert(table, Recipe)
    except msgspec.ValidationError as error:
        message = str(error).replace("`$.", "`").replace(" - at ", " at ")
        if unknown := re.match(r"Object contains unknown field `(.*?)`(.*)", message):
            close = get_close_matches(unknown[1].lower(), _keys(), n=1)
            message = f"unknown key `{unknown[1]}`{unknown[2]}" + "".join(
                f"; did you mean `{key}`?" for key in close
            )
            if close == [unknown[1]]:
                place = unknown[2] or " at the top"
                message = f"`{unknown[1]}` does not belong{place}; keys fall under the [table] above it"
        raise InputError(message) from error


def _keys() -> set[str]:
    definitions = msgspec.json.schema(Recipe)["$defs"].values()
    return {key for struct in definitions for key in struct["properties"]} | {"extends"}
