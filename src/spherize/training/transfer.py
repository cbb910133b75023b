"""Starting a run from a trained model."""

import os
from pathlib import Path
from typing import Any

import msgspec
from torch import nn

from spherize.errors import InputError
from spherize.models.registry import is_network
from spherize.training.model import TrainedModel
from spherize.training.saved import FILE_NAME, SHIPPED, SHIPPED_NAME, load

# What the weights were learned for.
_INHERITED = (
    "model",
    "model_options",
    "method",
    "max_dilation",
    "grid",
    "channels",
    "latitude",
    "align",
    "standardise",
    "parts",
)


def is_trained(name: str) -> bool:
    """Whether a recipe's `model` names a trained one. A network's name comes before a folder's."""
    exists = os.path.isfile(name) or os.path.isfile(Path(name, FILE_NAME))  # noqa: PTH113 (it takes any text)
    return name == SHIPPED_NAME or (exists and not is_network(name))


def keys_to_start_from(name: str) -> dict[str, Any]:
    recipe = msgspec.json.decode(msgspec.json.encode(_source(name).recipe))
    for part in recipe["parts"]:  # they are not trained apart again
        part |= {"pretrained": False, "distil": 0}
    return {key: recipe[key] for key in _INHERITED} | {"pretrained": False, "start_from": name}


def take_weights(model: TrainedModel, name: str) -> None:
    """All of them, and the inputs' statistics. The last layer stays new unless it has the same outputs."""
    source = _source(name)
    weights = source.network.state_dict()
    if (source.classes, source.recipe.task) != (model.classes, model.recipe.task):
        for network in ("", *(f"parts.{number}" for number in range(len(model.recipe.parts)))):
            layers = model.network.get_submodule(network).named_modules(prefix=network)
            path, head = [pair for pair in layers if isinstance(pair[1], nn.Linear | nn.Conv2d)][-1]
            weights |= head.state_dict(prefix=f"{path}.")
    try:
        model.network.load_state_dict(weights)
        model.mean.copy_(source.mean.view_as(model.mean))
        model.std.copy_(source.std.view_as(model.std))
    except RuntimeError as error:
        raise InputError(
            f"{name}: its weights do not fit this run's network; keep its model_options and channels"
        ) from error


def _source(name: str) -> TrainedModel:
    return load(SHIPPED if name == SHIPPED_NAME else name)
