"""Starting a run from a trained model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import nn

from spherize.data.split import Sides
from spherize.errors import InputError, naming
from spherize.inference.model import TrainedModel
from spherize.inference.saved import FILE_NAME, SHIPPED, SHIPPED_NAME, load, read_tensors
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


@dataclass
class Start:
    """The model that a run starts from, read once."""

    name: str
    model: TrainedModel
    digest: str = ""  # of the data that it was trained on
    sides: Sides | None = None  # its record of the split, if it has one

    @classmethod
    def named(cls, name: str) -> Self:
        return cls.of(load(SHIPPED if name == SHIPPED_NAME else name), name)

    @classmethod
    def of(cls, model: TrainedModel, name: str | None = None) -> Self:
        if model.path is None or not model.path.is_file():
            return cls("a model in memory", model)
        with naming(model.path):
            metadata = read_tensors(model.path, with_tensors=False)[1]
            sides = Sides.parse(metadata["sides"]) if "sides" in metadata else None
        name = name or (SHIPPED_NAME if model.path == SHIPPED else str(model.path))
        return cls(name, model, metadata.get("data", ""), sides)

    def keys(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keys that the model's weights need, and those that it only suggests."""
        recipe = self.model.recipe.to_dict()
        for part in recipe["parts"]:  # they are not trained apart again
            part |= {"pretrained": False, "distil": 0}
        needed = {key: recipe[key] for key in _INHERITED} | {"pretrained": False, "start_from": self.name}
        return needed, {key: recipe[key] for key in ("align", "fold") if recipe[key]}

    def copy_into(self, model: TrainedModel) -> None:
        """All the weights. The last layer stays new unless it has the same outputs.

        The inputs' statistics come too, if the run reads and standardises its inputs as the model did.
        """
        source = self.model
        weights = source.network.state_dict()
        if (source.classes, source.recipe.task) != (model.classes, model.recipe.task):
            for network in ("", *(f"parts.{number}" for number in range(len(model.recipe.parts)))):
                layers = model.network.get_submodule(network).named_modules(prefix=network)
                heads = [pair for pair in layers if isinstance(pair[1], nn.Linear | nn.Conv2d)]
                for path, head in heads[-1:]:
                    weights |= head.state_dict(prefix=f"{path}.")
        try:
            model.network.load_state_dict(weights)
        except RuntimeError as error:
            changed = _changed(source.recipe, model.recipe, _INHERITED)
            raise InputError(
                f"{self.name}: its weights do not fit this run's network, which has "
                f"{f'other {changed}' if changed else 'another task'}; name it as --model and leave "
                "those keys to it, or train from scratch"
            ) from error
        if not _changed(source.recipe, model.recipe, ("channels", "standardise", "depth_scale")):
            model.mean.copy_(source.mean.view_as(model.mean))
            model.std.copy_(source.std.view_as(model.std))


def _changed(old: Recipe, new: Recipe, keys: tuple[str, ...]) -> str:
    return ", ".join(key for key in keys if getattr(old, key) != getattr(new, key))
