"""Starting a run from a trained model."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec
from torch import nn

from spherize.data.split import Sides
from spherize.errors import InputError, naming
from spherize.inference.model import TrainedModel
from spherize.inference.saved import FILE_NAME, SHIPPED, SHIPPED_NAME, load, read_tensors, recipe_in
from spherize.models.registry import is_network
from spherize.recipes.schema import Recipe

# What the weights were learned for, and so what a built-in recipe cannot decide.
_INHERITED = (
    "model",
    "model_options",
    "method",
    "max_dilation",
    "grid",
    "channels",
    "latitude",
    "standardise",
    "parts",
)


def is_trained(name: str) -> bool:
    """Whether a recipe's `model` names a trained one. A network's name comes before a folder's."""
    exists = os.path.isfile(name) or os.path.isfile(Path(name, FILE_NAME))  # noqa: PTH113 (it takes any text)
    return name == SHIPPED_NAME or (exists and not is_network(name))


def keys_to_start_from(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that the model's weights need, and those that it only suggests."""
    recipe = json.loads(json.dumps(msgspec.to_builtins(_source(name).recipe)))
    for part in recipe["parts"]:  # they are not trained apart again
        part |= {"pretrained": False, "distil": 0}
    needed = {key: recipe[key] for key in _INHERITED} | {"pretrained": False, "start_from": name}
    return needed, {key: recipe[key] for key in ("align", "fold") if recipe[key]}


def origin_of_source(name: str) -> tuple[Recipe, str, Sides | None]:
    """A model's recipe, the digest of its data, and its record of the split, if it has one."""
    path = SHIPPED if name == SHIPPED_NAME else Path(name, FILE_NAME) if Path(name).is_dir() else Path(name)
    with naming(path):
        metadata = read_tensors(path, with_tensors=False)[1]
        sides = Sides.parse(metadata["sides"]) if "sides" in metadata else None
        return recipe_in(metadata), metadata.get("data", ""), sides


def take_weights(model: TrainedModel, name: str) -> None:
    """All of them. The last layer stays new unless it has the same outputs.

    The inputs' statistics come too, if the run reads and standardises its inputs as the model did.
    """
    source = _source(name)
    weights = source.network.state_dict()
    if (source.classes, source.recipe.task) != (model.classes, model.recipe.task):
        for network in ("", *(f"parts.{number}" for number in range(len(model.recipe.parts)))):
            layers = model.network.get_submodule(network).named_modules(prefix=network)
            path, head = [pair for pair in layers if isinstance(pair[1], nn.Linear | nn.Conv2d)][-1]
            weights |= head.state_dict(prefix=f"{path}.")
    try:
        model.network.load_state_dict(weights)
    except RuntimeError as error:
        changed = _changed(source.recipe, model.recipe, _INHERITED)
        raise InputError(
            f"{name}: its weights do not fit this run's network, which has "
            f"{f'other {changed}' if changed else 'another task'}; name it as --model and leave "
            "those keys to it, or train from scratch"
        ) from error
    if not _changed(source.recipe, model.recipe, ("channels", "standardise", "depth_scale")):
        model.mean.copy_(source.mean.view_as(model.mean))
        model.std.copy_(source.std.view_as(model.std))


def _changed(old: Recipe, new: Recipe, keys: tuple[str, ...]) -> str:
    return ", ".join(key for key in keys if getattr(old, key) != getattr(new, key))


def _source(name: str) -> TrainedModel:
    return load(SHIPPED if name == SHIPPED_NAME else name)
