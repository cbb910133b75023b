"""How well a model does on a split."""

from collections.abc import Callable
from copy import deepcopy
from os import PathLike
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor

from spherize.console import progress_bar
from spherize.data.batches import FixedBatches
from spherize.data.layouts import Data, open_dataset
from spherize.data.samples import Samples
from spherize.errors import InputError
from spherize.grids.grid import Floats, Grid
from spherize.inference.model import TrainedModel
from spherize.inference.ranks import Ranks
from spherize.inference.saved import load


def held_out_batches(model: TrainedModel, samples: Samples) -> FixedBatches:
    recipe = model.recipe
    return FixedBatches(samples, recipe.batch_size, recipe.test_rotations, recipe.seed)


def records_of(
    model: TrainedModel,
    samples: Samples,
    ranks: Ranks,
    with_bar: bool = True,
    extra: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> Floats:
    """Each sample's record, once and in order. `extra` of the outputs and targets gives more columns.

    Processes share out whole batches, so their number changes no result.
    """

    def record(outputs: Tensor, targets: Tensor) -> Floats:
        columns = [task.records(outputs, targets), *([extra(outputs, targets)] if extra else [])]
        return torch.cat(columns, dim=1).numpy()

    task, batches = model.task, held_out_batches(model, samples)
    own = range(ranks.rank, len(batches), ranks.size)
    with progress_bar(shown=with_bar) as bar:
        records = [
            record(model.infer(model, maps), torch.from_numpy(targets))
            for maps, targets in bar.track(batches.some(own), len(own), description="Scoring")
        ]
    shares = ranks.gathered(records)
    return np.concatenate(
        [shares[number % ranks.size][number // ranks.size] for number in range(len(batches))]
    )


class Scores(dict[str, Any]):
    """A split's entry of `metrics.json`. The split's name is no part of that, so it is an attribute."""

    split: str


def evaluate(
    model: TrainedModel | str | PathLike[str] | None,
    data: Data,
    *,
    split: str | None = None,
    grid: Grid | str | None = None,
    skip_bad: bool = False,
    fold: int | None = None,
    order: str | None = None,
    coverage: str | None = None,
    devices: int = 1,
    nodes: int = 1,
) -> Scores:
    """Score a model on one split of some data, as its run scored the test split.

    Args:
        model: A loaded model, which is scored on the device that it is on; or a run's path, whose model
            is scored on the GPU if there is one. None is the model of furniture that comes with spherize.
        data: A folder, a `Dataset` of (map, target), a pair of tensors, or a dict of those by split.
        split: "train", "val" or "test". By default it is the test split; without one, the validation
            split; and without that, all of the data.
        grid: The grid of tensors, if it is not the model's own. They are resampled to the model's.
        skip_bad: Whether to go on without the files that cannot be read. `skipped` then lists them.
        fold: Stanford 2D-3D-S's fold, if it is not the run's own.
        order: The order of bare HEALPix arrays in files: "nested" or "ring".
        coverage: The degrees that partial panoramas span, such as "360x120".
        devices: The GPUs on each machine, or the processes on the CPU, that share the work.
        nodes: The machines, which each run the same script.

    Returns:
        A dict, as `metrics.json` holds for a split: `count` and `loss`, with `accuracy` for classes,
            `miou` too for masks, or `rmse` and `mae` for numbers and maps. Its attribute `split` names the
            split, and is "all" for data that has only one.

    Examples:
        >>> import spherize as sz
        >>> model = sz.load()
        >>> maps = torch.ones(1, *model.recipe.input_shape)
        >>> scores = sz.evaluate(model, (maps, model(maps).argmax(1)))
        >>> scores["count"], scores["accuracy"], scores.split
        (1, 1.0, 'all')
    """
    is_loaded = isinstance(model, TrainedModel)
    # One process may score the model that it holds, while the others of its job do something else.
    ranks = Ranks(devices, nodes, joins_torchrun=not is_loaded or (devices, nodes) != (1, 1))
    trained = model if isinstance(model, TrainedModel) else load(model)
    given = {"fold": fold, "order": order, "coverage": coverage}
    changes = {key: value for key, value in given.items() if value is not None}
    recipe = msgspec.structs.replace(trained.recipe, **changes)
    dataset = open_dataset(data, recipe.fold, grid, default_grid=trained.grid)
    if dataset.task != recipe.task:
        raise InputError(
            f"{dataset.folder}: is laid out for {dataset.task}, and the model was trained for {recipe.task}"
        )
    chosen = split or next(name for name in ("test", "val", "train") if name in dataset.split_names)
    if chosen not in dataset.split_names:
        raise InputError(f"{dataset.folder}: has no {chosen} split, only {', '.join(dataset.split_names)}")
    prepared = dataset.prepare([chosen], recipe.reading(), trained.classes, skip_bad)
    ranks.start()
    if not is_loaded or ranks.size > 1:
        trained = (deepcopy(trained) if is_loaded else trained).to(ranks.device)
    scores = Scores(trained.task.summary(records_of(trained, prepared.splits[chosen], ranks)))
    scores.split = "all" if dataset.split_names == ["train"] else chosen
    if prepared.skipped:
        scores["skipped"] = list(prepared.skipped)
    return scores
