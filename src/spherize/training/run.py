"""From a folder of data to a run: a trained model, its metrics and its report."""

import json
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spherize.console import note
from spherize.data.batches import FixedBatches
from spherize.data.dataset import Dataset, Prepared, check_targets
from spherize.data.samples import Samples
from spherize.data.split import NO_SIDES, Sides, split_off
from spherize.errors import InputError, InputWarning, naming
from spherize.inference.model import TrainedModel, moments
from spherize.inference.ranks import Ranks
from spherize.inference.saved import origin_of, read_tensors, save
from spherize.inference.scoring import records_of
from spherize.inference.tasks import build_model
from spherize.io.atomic_write import atomic_write
from spherize.memory import exhausted_memory
from spherize.models.stm_classifiers import LateFusion
from spherize.recipes.schema import Recipe
from spherize.training import checkpoint, folder
from spherize.training.baseline import baseline_of
from spherize.training.checkpoint import Checkpoint
from spherize.training.folder import METRICS, REPORT
from spherize.training.history import Epoch, best_epoch
from spherize.training.loop import Loop
from spherize.training.overview import overview, reduction
from spherize.training.report import write_report
from spherize.training.teacher import taught
from spherize.training.transfer import origin_of_source, take_weights

STATISTICS_SAMPLES = 1024


@dataclass
class Run:
    dataset: Dataset
    recipe: Recipe
    out: Path
    ranks: Ranks
    resume: bool = False
    skip_bad: bool = False
    overwrite: bool = False

    def train(self) -> dict[str, Any]:
        """Write the run, and return what its `metrics.json` holds."""
        start = time.perf_counter()
        if "train" not in self.dataset.split_names:
            raise InputError(
                f"{self.dataset.folder}: has no training split; add a train folder with files in it"
            )
        claim = folder.claimed(self.out, self.resume, self.overwrite, self.recipe.start_from)
        with claim if self.ranks.is_first else nullcontext():
            earlier = folder.earlier_run(self.out) if self.resume else None
            if earlier:
                folder.check_same_recipe(self.out, earlier[0], self.recipe)
            _check_fits(self.recipe, is_new=not earlier)
            data = self.dataset.prepare(
                self.dataset.split_names, self.recipe.reading(), None, self.skip_bad
            )
            if earlier and earlier[1] != data.digest:
                raise InputError(
                    f"{self.out}: was trained on other data than {self.dataset.folder} now holds"
                )
            if earlier and not folder.checkpoints(self.out):
                note("This run is already finished")
                with naming(self.out / METRICS):
                    return json.loads((self.out / METRICS).read_bytes())
            return self._train(data, start, is_resumed=bool(earlier))

    def _train(self, data: Prepared, start: float, is_resumed: bool) -> dict[str, Any]:
        goes_on = is_resumed and (self.out / checkpoint.FILE_NAME).exists()
        reduced = reduction(data.splits["train"])
        for line in filter(None, (*overview(self.recipe, data.outputs), reduced)):
            note(line)
        self.earlier_sides = self._earlier_sides(data, goes_on)
        self._split(data, self.recipe, self.earlier_sides)
        self.sides = self.earlier_sides.including(data.splits["train"], data.splits["val"])
        self.origin, self.earlier_seconds = origin_of(self.recipe, data.digest), 0.0
        # A checkpoint has what the split was drawn from, so that going on needs no other run.
        self.checkpoint_origin = self.origin | {"earlier_sides": self.earlier_sides.text()}
        self.origin |= {"sides": self.sides.text()}
        _teach(self.recipe, data)
        model = build_model(self.recipe, data.outputs, fresh=not goes_on)
        model.trained_on_ring = data.has_ring_files
        metrics: dict[str, Any] = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
        metrics |= self._data_warnings(data) | ({"reduction": reduced} if reduced else {})
        self.ranks.start()
        if len(set(self.ranks.gathered(tuple(self.origin.values())))) > 1:
            raise InputError("the processes of this run do not all have the same data and recipe")
        if self.overwrite and not is_resumed and self.ranks.is_first:  # only now: a mistake costs no run
            folder.discard_run(self.out)
        if isinstance(model.network, LateFusion) and model.network.frozen:
            metrics["parts"] = self._train_parts(model, model.network)
        history = self._fit(model, data.splits, checkpoint.FILE_NAME)

        # The test split is first scored here, when nothing is left to choose.
        held_out: list[str] = [split for split in ("val", "test") if split in data.splits]
        records = {split: records_of(model, data.splits[split], self.ranks) for split in held_out}
        metrics["seconds"] = self.earlier_seconds + time.perf_counter() - start
        metrics["best_epoch"] = best_epoch(history, self.recipe.select_by)
        scores = {split: model.summary(records[split]) for split in held_out}
        labelled = data.splits | {"train": replace(data.splits["train"], soft_labels=None)}
        metrics |= scores | {"baseline": baseline_of(model, labelled, scores), "history": history}
        if self.ranks.is_first:
            save(model, self.out, self.origin)
            with atomic_write(self.out / METRICS, durable=True) as file:
                file.write(json.dumps(metrics, indent=2).encode())
            shown, title = held_out[-1], self.dataset.folder.resolve().name
            write_report(
                self.out / REPORT, title, model, metrics, shown, data.splits[shown], records[shown]
            )
            for path in folder.checkpoints(self.out)[::-1]:
                path.unlink()
        return metrics

    def _earlier_sides(self, data: Prepared, goes_on: bool) -> Sides:
        """The sides that files have in the model that this run starts from."""
        if goes_on:
            with naming(path := self.out / checkpoint.FILE_NAME):
                return Sides.parse(read_tensors(path, with_tensors=False)[1].get("earlier_sides", ""))
        if not (name := self.recipe.start_from):
            return NO_SIDES
        recipe, digest, sides = origin_of_source(name)
        if sides is None and digest == data.digest:  # the same data, so its draw can be made again
            splits = self._split(data._replace(splits=dict(data.splits)), recipe).splits
            return NO_SIDES.including(splits["train"], splits["val"])
        if sides is None:
            note(f"{name} has no record of its files; if it was trained on some here, scores run high")
        return sides or NO_SIDES

    def _split(self, data: Prepared, recipe: Recipe, earlier: Sides = NO_SIDES) -> Prepared:
        if "val" not in data.splits:
            with naming(self.dataset.folder):
                parts = split_off(data.splits["train"], recipe.validation_fraction, recipe.seed, earlier)
            data.splits["train"], data.splits["val"] = parts
            check_targets(self.dataset.folder, dict(zip(("train", "val"), parts, strict=True)))
        return data

    def _data_warnings(self, data: Prepared) -> dict[str, Any]:
        """The files that were skipped, and the held-out files that training also sees, or saw before."""
        data_warnings: dict[str, Any] = {"skipped": data.skipped} if data.skipped else {}
        if learned := int(self.earlier_sides.of(data.splits["val"])[0].sum()):  # in the user's own folder
            data_warnings["validated_on_training_files"] = learned
            note(f"{self.recipe.start_from} was trained on {learned} validation files, which score high")
        if test := data.splits.get("test"):
            copies = [test.name(i) for i in np.flatnonzero(np.any(self.sides.of(test), axis=0)).tolist()]
            data_warnings |= {"duplicates": len(copies)} | ({"duplicate_files": copies} if copies else {})
            if copies and self.ranks.is_first:
                message = (
                    f"{len(copies)} of the {len(test)} test files are identical to training or validation "
                    f"files, such as {copies[0]}; the test scores will run high"
                )
                warnings.warn(message, InputWarning, stacklevel=1)
        return data_warnings

    def _fit(self, model: TrainedModel, splits: dict[str, Samples], name: str) -> list[Epoch]:
        def keep(state: Checkpoint, is_best: bool) -> None:
            if self.ranks.is_first:
                state.write(self.out / name, self.checkpoint_origin)
                if is_best and name == checkpoint.FILE_NAME:
                    save(model, self.out, self.origin)

        _adapt(model, splits["train"])
        state = self.ranks.from_first(
            Checkpoint.read(self.out / name) if self.ranks.is_first else Checkpoint()
        )
        if model.recipe.start_from and not state.history:
            take_weights(model, model.recipe.start_from)
        self.earlier_seconds += sum(epoch["seconds"] for epoch in state.history)
        return Loop(model, splits["train"], splits["val"], self.ranks).fit(state, keep)

    def _train_parts(self, model: TrainedModel, overall: LateFusion) -> list[dict[str, Any]]:
        """Train each part as a model of its own, and freeze it again. Returns their validation scores."""
        results = []
        for number, (recipe, network) in enumerate(zip(model.recipe.parts, overall.parts, strict=True), 1):
            note(f"Part {number} of {len(overall.parts)}, on the channels {recipe.channels}")
            part = type(model)(recipe, model.classes, network.requires_grad_(True))
            names = [name for name in self.dataset.split_names if name != "test"]
            data = self._split(
                self.dataset.prepare(names, recipe.reading(), model.classes, self.skip_bad), recipe
            )
            _teach(recipe, data)
            self._fit(part, data.splits, f"part{number}.{checkpoint.FILE_NAME}")
            network.requires_grad_(False)
            scores = part.summary(records_of(part, data.splits["val"], self.ranks))
            results.append({"channels": recipe.channels, "val": scores})
        return results


def _check_fits(recipe: Recipe, is_new: bool) -> None:
    """Find a model that does not fit its maps, or the weights it starts from, before any data is read."""
    model = build_model(recipe, ["one", "two"], fresh=False)
    if recipe.start_from and is_new:
        take_weights(model, recipe.start_from)
    try:
        outputs = model.infer(model, np.zeros((1, *recipe.input_shape), np.float32))
    except (RuntimeError, AssertionError, InputError) as error:
        if exhausted_memory(error):
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the model {recipe.model} cannot run on the grid {recipe.grid}: {cause}"
        ) from error
    if outputs.shape != (1, 2, *model.grid.shape * model.is_dense):
        raise InputError(
            f"the model {recipe.model} gives maps, so it is no classifier or regressor of numbers"
        )


def _teach(recipe: Recipe, data: Prepared) -> None:
    if recipe.distil:
        splits = data.splits
        splits["train"] = taught(splits["train"], len(data.outputs), recipe.distil, recipe.reading())


def _adapt(model: TrainedModel, training: Samples) -> None:
    """Take the statistics of the inputs and the targets from an even spread of the training split."""
    recipe = model.recipe
    spread = training.subset(np.arange(0, len(training), -(-len(training) // STATISTICS_SAMPLES)))
    batches = FixedBatches(spread, recipe.batch_size, recipe.train_rotations, recipe.seed)
    model.adapt(batches)
    if recipe.standardise:
        mean, std = moments(maps for maps, _ in batches)
        model.mean.copy_(mean.view_as(model.mean))
        model.std.copy_(std.view_as(model.std))
        model.use_pretrained_moments()
