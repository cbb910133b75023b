"""Recipes in TOML files: the built-in ones, and the user's own."""

import tomllib
from fnmatch import fnmatchcase
from os import PathLike, fspath
from pathlib import Path

from spherize.errors import InputError, naming
from spherize.io.text import read_text
from spherize.recipes.tables import Layers, Table, merged, overridden

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "built_in").glob("*.toml"))}


def list_recipes(pattern: str = "*") -> list[str]:
    """The names of the built-in recipes, which `train` and `Recipe.load` take.

    Args:
        pattern: A shell pattern that the names must match, in any case.

    Returns:
        The names, sorted.

    Examples:
        >>> list_recipes("photo*")
        ['photo-masks', 'photo-numbers', 'photo-targets', 'photos']
    """
    return sorted(name for name in BUILT_IN if fnmatchcase(name, pattern.lower()))


def read_layers(source: str | PathLike[str]) -> Layers:
    """A built-in recipe or a TOML file, with all that it extends."""
    name = fspath(source)
    chosen, own = (_table(name, Path(), frozenset(), built_in) for built_in in (True, False))
    return Layers(name, chosen, own, {})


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
    return overridden(base, table) if built_in else merged(base, table)
