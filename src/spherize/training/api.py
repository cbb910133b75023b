"""`train`. PyTorch loads only once the data has been found, so that a mistake there is told at once."""

from __future__ import annotations

import os
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spherize.data.layouts import open_dataset
from spherize.errors import InputError
from spherize.recipes.files import read_layers
from spherize.recipes.tables import Layers, merged, table_of

if TYPE_CHECKING:
    from lightning.fabric.loggers import Logger
    from torch import Tensor, nn

    from spherize.data.layouts import Data
    from spherize.inference.model import TrainedModel
    from spherize.recipes.schema import Recipe

_SET_BY_TORCH = "TORCHINDUCTOR_CACHE_DIR"  # to its default, when the first optimiser is made


def train(
    data: Data,
    out: str | PathLike[str],
    recipe: str | PathLike[str] | Recipe | None = None,
    *,
    model: str | PathLike[str] | nn.Module | None = None,
    loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    logger: Logger | list[Logger] | str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    skip_bad: bool = False,
    devices: int = 1,
    nodes: int = 1,
    **keys: Any,
) -> TrainedModel:
    """Train a model, and write it to a folder with its metrics and its report.

    The same data and keys give the same weights as `spherize train`. The caller's random state is left as
    it was.

    Args:
        data: A folder or a zip of one; a pair of tensors (maps, targets); a `Dataset` of (map, target),
            which may be a simulator's; or a dict of those with the keys "train", "val" and "test". A map is
            (C, *grid.shape). Its target tells the task: an integer, a vector, a map of integers or a map
            of floats. Without "val", a part of "train" is held out.
        out: A new or empty folder for the run.
        recipe: One of `list_recipes()`, a TOML file or a `Recipe`. By default, the one for the data.
        model: A network's name; "modelnet10", a run or a loaded model, to start from; or your own
            `nn.Module`, of which a copy is trained. The recipe's `method` converts a planar module, and a
            converted one is taken as it is. From standardised maps (B, C, *grid.shape) it must give
            (B, K), or (B, K, *grid.shape) where the targets are maps, for K classes or targets.
        loss: `loss(outputs, targets)`, a scalar to minimise in place of the task's. Classes are int64 (B,)
            and masks are int64 (B, *grid.shape), with 255 where ignored; their outputs are logits. Other
            targets have the outputs' shape and units, with NaN where missing. Each epoch's losses are then
            this one, and the final scores stay the task's.
        logger: A Lightning logger or a list of them, or "tensorboard" for one in `out`. It gets the recipe,
            each epoch's scores and the final scores.
        resume: Go on with the run in `out`, if there is one. Give the same recipe and keys or none, and
            the same module and loss.
        overwrite: Replace the run in `out`.
        skip_bad: Go on without the files that cannot be read.
        devices: GPUs on each machine, or CPU processes. The others run your script from its beginning.
        nodes: Machines, which each run your script.
        **keys: Any of `Recipe`'s, in place of the recipe's values. A nested key is given in a dict, as in
            `optimiser={"learning_rate": 1e-4}`, or by its dotted name. For tensors, `grid` also names
            the grid that they lie on.

    Returns:
        What `load(out)` gives: the model of the best epoch, on the CPU and in evaluation mode. Its
            `metrics` holds `metrics.json`.

    Examples:
        >>> import tempfile, torch, spherize as sz
        >>> labels = torch.arange(32) % 2
        >>> maps = torch.rand(32, 1, 4, 8) + 2 * labels.view(-1, 1, 1, 1)
        >>> with tempfile.TemporaryDirectory() as out:
        ...     model = sz.train((maps, labels), out, grid=sz.Equirect(4), model="statistics", epochs=1)
        >>> model(maps).shape, model.metrics["val"]["count"]
        (torch.Size([32, 2]), 4)
    """
    if not isinstance(out, str | PathLike):
        raise InputError(f"out is the path of a folder for the run, not a {type(out).__name__}")
    out, module = Path(out), None if isinstance(model, str | PathLike) else model
    if keys.get("grid", "") is None:  # as a caller's own default may be
        del keys["grid"]
    options = table_of(keys | ({"model": model} if model is not module else {}))
    layers = _layers(recipe).with_options(options)
    fold = options["fold"] if options.get("fold") in (1, 2, 3) else None

    with nullcontext() if isinstance(data, str | PathLike) else _leaving_the_host_alone():
        dataset = open_dataset(data, fold, layers.stated("grid"), out=out)
    import torch

    from spherize.inference.model import TrainedModel
    from spherize.inference.ranks import Ranks
    from spherize.recipes.schema import CUSTOM
    from spherize.training.choosing import Choice, choose_recipe
    from spherize.training.folder import earlier_run
    from spherize.training.loggers import Loggers
    from spherize.training.run import Run

    if not isinstance(module, torch.nn.Module | None):
        raise InputError(f"model is a name, a run or a torch.nn.Module, not a {type(module).__name__}")
    ranks = Ranks(devices, nodes)  # before anything is said, since only the first process speaks
    earlier = earlier_run(out) if resume and recipe is None else None
    if earlier and options in ({}, {"grid": earlier.recipe.grid}):
        chosen, start = Choice(earlier.recipe)
    else:
        layers = read_layers(dataset.default_recipe).with_options(options) if recipe is None else layers
        layers = layers._replace(options=merged(dataset.overrides(), layers.options))
        chosen, start = choose_recipe(layers, dataset.defaults() | {"task": dataset.task}, module)
    if chosen.task != dataset.task:
        raise InputError(
            f"{dataset.folder}: is laid out for {dataset.task}, and the recipe is for {chosen.task}"
        )
    if chosen.fold != fold and isinstance(data, str | PathLike):
        dataset = open_dataset(data, chosen.fold, out=out)

    if isinstance(module, TrainedModel):
        module = module.network if module.recipe.model == CUSTOM else None

    loggers = Loggers(logger, out, chosen, ranks.is_first)
    run = Run(dataset, chosen, out, ranks, loggers, start, module, loss, resume, skip_bad, overwrite)
    with _leaving_the_host_alone(), torch.enable_grad(), loggers.finalising():
        return run.train()


def _layers(recipe: str | PathLike[str] | Recipe | None) -> Layers:
    if recipe is None:
        return Layers("", {}, {}, {})
    if isinstance(recipe, str | PathLike):
        return read_layers(recipe)
    from spherize.recipes.schema import Recipe, layers_of

    if not isinstance(recipe, Recipe):
        raise InputError(f"recipe is a name, a file or an sz.Recipe, not a {type(recipe).__name__}")
    return layers_of(recipe)


@contextmanager
def _leaving_the_host_alone() -> Iterator[None]:
    """A run seeds PyTorch, and the user's data set, module or loss may draw on any of the three."""
    import torch

    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    had_variable = _SET_BY_TORCH in os.environ
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        if not had_variable:
            os.environ.pop(_SET_BY_TORCH, None)
