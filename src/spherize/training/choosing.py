"""A run's recipe, from the one that was named, the user's options, the data and the network."""

from typing import NamedTuple

from torch import nn

from spherize.console import note
from spherize.conversion import METHODS
from spherize.conversion.info import info_of
from spherize.errors import InputError, naming
from spherize.inference.model import TrainedModel
from spherize.recipes.schema import CUSTOM, Recipe, recipe_from
from spherize.recipes.tables import DEFAULT_MODEL, Layers, Table, matching, merged
from spherize.training.transfer import Start, is_trained


class Choice(NamedTuple):
    recipe: Recipe
    start: Start | None = None


def choose_recipe(layers: Layers, defaults: Table | None = None, module: nn.Module | None = None) -> Choice:
    """`defaults` are the data's, and fill the recipe's gaps. `module` is the user's, trained or not."""
    chosen, options, start = layers.chosen, layers.options, None
    with naming(layers.title):
        table = merged(
            defaults or {}, matching(defaults, chosen) if defaults and "method" in chosen else chosen
        )
        if isinstance(module, TrainedModel):
            start = Start.of(module)
        elif module is not None:
            options = _keys_for(module, layers) | options | {"model": CUSTOM}
        elif is_trained(name := str(options.get("model", table.get("model", DEFAULT_MODEL)))):
            start = Start.named(name)
        if start:
            table, options = _starting_from(start, table, layers)
        return Choice(recipe_from(table, options, layers.stated("select_by")), start)


def _keys_for(module: nn.Module, layers: Layers) -> Table:
    """What a built-in recipe cannot decide of the user's own network."""
    if layers.options.get("model_options") or layers.stated("parts"):
        raise InputError("your own network is already built, so leave out model_options and parts")
    keys: Table = {key: layers.own.get(key, False) for key in ("latitude", "pretrained")} | {"parts": []}
    if layers.stated("pretrained") and not any("pretrained_cfg" in vars(m) for m in module.modules()):
        raise InputError("your own network starts from the weights that it has, so leave out pretrained")
    if (info := info_of(module)) and info.ops:
        dilation = getattr(info.ops, "max_dilation", 1)
        method = next(name for name in ("wrap", *METHODS) if METHODS[name](dilation) == info.ops)
        if (asked := layers.stated("method")) not in (None, "auto", method):
            raise InputError(f"the network is already converted by {method}, so it cannot use {asked}")
        keys |= {"method": method} | ({"max_dilation": dilation} if method == "swhdc" else {})
    return keys


def _starting_from(start: Start, table: Table, layers: Layers) -> tuple[Table, Table]:
    """The table and the options of a run that starts from a trained model.

    The user's own files count as options, which always hold. The rest of the chosen recipe gives way
    only where the weights need it, and that is said.
    """
    chosen, own, name = layers.chosen, layers.own, start.name
    options = {key: value for key, value in layers.options.items() if key != "model"}
    needed, suggested = start.keys()
    replaced = {"model", "parts", "pretrained", "start_from"}
    if table.get("model", DEFAULT_MODEL) not in (name, needed["model"]):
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
    return table, merged(
        kept, matching(table | kept, options) if "grid" in options or "method" in options else options
    )
