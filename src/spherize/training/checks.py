"""Whether a network fits its maps and the weights that it starts from, before any data is read."""

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from spherize.errors import InputError
from spherize.inference.building import build_model
from spherize.inference.model import TrainedModel
from spherize.inference.tasks import TASKS
from spherize.memory import exhausted_memory
from spherize.recipes.schema import Recipe
from spherize.training.transfer import Start


def check_named_network(recipe: Recipe, start: Start | None) -> None:
    model = build_model(recipe, ["one", "two"], fresh=False)
    if start:
        start.copy_into(model)
    if _dry_run(model, f"the model {recipe.model}").shape != (1, 2, *model.grid.shape * model.is_dense):
        raise InputError(
            f"the model {recipe.model} gives maps, so it is no classifier or regressor of numbers"
        )


def count_outputs(network: nn.Module, recipe: Recipe) -> int:
    """Of the user's own network, whose lazy layers get their weights here."""
    name, is_dense = f"your {type(network).__name__}", TASKS[recipe.task].is_dense
    # These two tasks pass the outputs on as they are, whatever their shape.
    raw = msgspec.structs.replace(recipe, task="segmentation" if is_dense else "classification")
    model = TrainedModel(raw, ["one", "two"], network)
    torch.manual_seed(recipe.seed)
    shape, pixels = _dry_run(model, name).shape, model.grid.shape * is_dense
    if len(shape) < 2 or (shape[0], *shape[2:]) != (1, *pixels):
        wanted = ", ".join(map(str, (1, "outputs", *pixels)))
        raise InputError(f"{name} gives {tuple(shape)} for one map, and {recipe.task} needs ({wanted})")
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise InputError(f"{name} has nothing to learn, since no parameter requires a gradient")
    return shape[1]


def _dry_run(model: TrainedModel, name: str) -> Tensor:
    recipe = model.recipe
    try:
        return model.infer(model, np.zeros((1, *recipe.input_shape), np.float32))
    except (RuntimeError, AssertionError, ValueError) as error:
        if exhausted_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot run on the grid {recipe.grid}: {cause}") from error
