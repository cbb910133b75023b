"""The steps of a run in their order, from the data to a trained model, its metrics and its report."""

import json
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from spherize.console import note
from spherize.data.dataset import Dataset, Prepared
from spherize.data.samples import Samples
from spherize.data.split import NO_SIDES, Sides
from spherize.errors import InputError, naming
from spherize.inference.building import build_model
from spherize.inference.custom import network_from, network_metadata
from spherize.inference.model import TrainedModel
from spherize.inference.ranks import Ranks
from spherize.inference.saved import load, origin_of, save
from spherize.inference.scoring import records_of
from spherize.io.atomic_write import atomic_write
from spherize.models.stm_classifiers import LateFusion
from spherize.recipes.schema import CUSTOM, Recipe
from spherize.training import checkpoint, folder, holdout
from spherize.training.baseline import baseline_of
from spherize.training.checkpoint import Checkpoint
from spherize.training.checks import check_named_network, count_outputs
from spherize.training.folder import METRICS, REPORT, EarlierRun
from spherize.training.history import Epoch, best_epoch
from spherize.training.loggers import Loggers
from spherize.training.loop import Loop
from spherize.training.overview import overview, reduction
from spherize.training.own_loss import Loss, name_of
from spherize.training.report import write_report
from spherize.training.statistics import fit_statistics
from spherize.training.teacher import Teacher
from spherize.training.transfer import Start

MIN_BATCH = "has_min_batch_size"  # in a checkpoint's metadata


@dataclass
class Run:
    dataset: Dataset
    recipe: Recipe
    out: Path
    ranks: Ranks
    loggers: Loggers
    start: Start | None = None  # if it has been read
    network: nn.Module | None = None  # the user's own, which is only ever copied
    loss: Loss | None = None
    resume: bool = False
    skip_bad: bool = False
    overwrite: bool = False
    teacher: Teacher = field(default_factory=Teacher)

    def train(self) -> TrainedModel:
        """Write the run, and return its model."""
        self.began, source = time.perf_counter(), self.dataset.folder
        if "train" not in self.dataset.split_names:
            raise InputError(f"{source}: has no training split; add a train folder with files in it")
        claim = folder.claimed(self.out, self.resume, self.overwrite, self.recipe.start_from)
        with claim if self.ranks.is_first else nullcontext():
            earlier = folder.earlier_run(self.out) if self.resume else None
            if earlier:
                folder.check_same_recipe(self.out, earlier.recipe, self.recipe)
                folder.check_same_loss(self.out, earlier, name_of(self.loss))
            goes_on = bool(earlier) and (self.out / checkpoint.FILE_NAME).exists()
            network, count = self._checked_network(earlier)
            data = self._prepared(self.recipe, self.dataset.split_names)
            if earlier and earlier.metadata.get("data") != data.digest:
                raise InputError(f"{self.out}: was trained on other data than {source} now holds")
            if network is not None and count != len(data.outputs):
                raise InputError(
                    f"your {type(network).__name__} has {count} outputs, and {source} needs "
                    f"{len(data.outputs)}, one for each class or target; change its last layer"
                )
            if earlier and not folder.checkpoints(self.out):
                note("This run is already finished")
                return load(self.out, network)
            model = self._train(data, network, earlier, goes_on)
            self.ranks.gathered(None)  # so that no process goes on before the files are there
            return load(self.out, self.network) if self.ranks.is_first else model.cpu()

    def _checked_network(self, earlier: EarlierRun | None) -> tuple[nn.Module | None, int]:
        """A copy of the user's own network, if that is what is trained, and the count of its outputs."""
        start = None if earlier else self._start_of(self.recipe)
        if self.recipe.model != CUSTOM:
            if self.network is not None:
                raise InputError(f"{self.out}: trains the model {self.recipe.model}, so leave yours out")
            check_named_network(self.recipe, start)
            return None, 0
        if self.network is None and start:
            self.network = start.model.network
        if self.network is None and not earlier:
            raise InputError("this recipe is for a network of your own; give it to sz.train as model=")
        with naming(self.out) if self.network is None else nullcontext():
            network = network_from(earlier.metadata if earlier else {}, self.recipe, self.network).cpu()
        return network, count_outputs(network, self.recipe)

    def _prepared(self, recipe: Recipe, splits: list[str], outputs: list[str] | None = None) -> Prepared:
        return self.dataset.prepare(splits, recipe.reading(), outputs, self.skip_bad)

    def _train(
        self, data: Prepared, network: nn.Module | None, earlier: EarlierRun | None, goes_on: bool
    ) -> TrainedModel:
        recipe, reduced = self.recipe, reduction(data.splits["train"])
        for line in filter(None, (*overview(recipe, data.outputs), reduced)):
            note(line)
        if earlier and goes_on:
            with naming(self.out / checkpoint.FILE_NAME):
                earlier_sides = Sides.parse(earlier.metadata.get("earlier_sides", ""))
        else:
            start = self._start_of(recipe)
            earlier_sides = holdout.sides_in(start, data, self.dataset.folder) if start else NO_SIDES
        data = holdout.with_validation(data, self.dataset.folder, recipe, earlier_sides)
        sides = earlier_sides.including(data.splits["train"], data.splits["val"])
        origin = origin_of(recipe, data.digest) | (
            {"loss": name_of(self.loss)} if self.loss is not None else {}
        )
        origin |= {} if network is None else network_metadata(network, recipe)
        # A checkpoint has what the split was drawn from, so that going on needs no other run.
        self.checkpoint_origin = origin | {"earlier_sides": earlier_sides.text()}
        if not earlier or MIN_BATCH in earlier.metadata:  # a run that began without one goes on so
            self.checkpoint_origin[MIN_BATCH] = "true"
        self.origin, self.earlier_seconds = origin | {"sides": sides.text()}, 0.0

        training = self._taught(recipe, data)
        model = build_model(recipe, data.outputs, fresh=not goes_on, network=network)
        model.trained_on_ring = data.has_ring_files
        metrics: dict[str, Any] = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
        metrics |= holdout.data_warnings(data, recipe, earlier_sides, sides)
        metrics |= {"reduction": reduced} if reduced else {}
        self.ranks.start()
        if len(set(self.ranks.gathered((origin["recipe"], data.digest, self.origin["sides"])))) > 1:
            raise InputError("the processes of this run do not all have the same data and recipe")
        if self.overwrite and not earlier and self.ranks.is_first:  # only now: a mistake costs no run
            folder.discard_run(self.out)
        if network is None and isinstance(model.network, LateFusion) and model.network.frozen:
            metrics["parts"] = self._train_parts(model, model.network)
        history = self._fit(model, training, data.splits["val"])
        self._finish(model, data.splits, metrics, history)
        return model

    def _start_of(self, recipe: Recipe) -> Start | None:
        if recipe.start_from and not (self.start and self.start.name == recipe.start_from):
            self.start = Start.named(recipe.start_from)
        return self.start if recipe.start_from else None

    def _taught(self, recipe: Recipe, data: Prepared) -> Samples:
        if not recipe.distil:
            return data.splits["train"]
        return self.teacher.taught(data.splits["train"], len(data.outputs), recipe.distil, recipe.reading())

    def _fit(
        self, model: TrainedModel, training: Samples, validation: Samples, part: str = ""
    ) -> list[Epoch]:
        path = self.out / (f"{part}." * bool(part) + checkpoint.FILE_NAME)

        def keep(state: Checkpoint, is_best: bool) -> None:
            if self.ranks.is_first:
                state.write(path, self.checkpoint_origin)
                if is_best and not part:
                    save(model, self.out, self.origin)
            scores = state.history[-1] | {"learning_rate": loop.scheduler.get_last_lr()[0]}
            self.loggers.log(scores, int(scores.pop("number")), f"{part}/" * bool(part))

        fit_statistics(model, training)
        state = self.ranks.from_first(Checkpoint.read(path) if self.ranks.is_first else Checkpoint())
        if not state.history and (start := self._start_of(model.recipe)):
            start.copy_into(model)
        self.earlier_seconds += sum(epoch["seconds"] for epoch in state.history)
        loop = Loop(model, training, validation, self.ranks, self.loss, MIN_BATCH in self.checkpoint_origin)
        return loop.fit(state, keep)

    def _train_parts(self, model: TrainedModel, joined: LateFusion) -> list[dict[str, Any]]:
        """Train each part as a model of its own, and freeze it again. Returns their validation scores."""
        results, splits = [], [name for name in self.dataset.split_names if name != "test"]
        for number, (recipe, network) in enumerate(zip(model.recipe.parts, joined.parts, strict=True), 1):
            note(f"Part {number} of {len(joined.parts)}, on the channels {recipe.channels}")
            part = TrainedModel(recipe, model.classes, network.requires_grad_(True))
            data = self._prepared(recipe, splits, model.classes)
            data = holdout.with_validation(data, self.dataset.folder, recipe)
            self._fit(part, self._taught(recipe, data), data.splits["val"], f"part{number}")
            network.requires_grad_(False)
            scores = part.task.summary(records_of(part, data.splits["val"], self.ranks))
            results.append({"channels": recipe.channels, "val": scores})
        return results

    def _finish(
        self, model: TrainedModel, splits: dict[str, Samples], metrics: dict[str, Any], history: list[Epoch]
    ) -> None:
        """The test split is first scored here, when nothing is left to choose."""
        held_out: list[str] = [split for split in ("val", "test") if split in splits]
        records = {split: records_of(model, splits[split], self.ranks) for split in held_out}
        metrics["seconds"] = self.earlier_seconds + time.perf_counter() - self.began
        metrics["best_epoch"] = best_epoch(history, self.recipe.select_by)
        scores = {split: model.task.summary(records[split]) for split in held_out}
        metrics |= scores | {"baseline": baseline_of(model, splits, scores), "history": history}
        model.metrics = metrics
        if self.ranks.is_first:
            save(model, self.out, self.origin)
            with atomic_write(self.out / METRICS, durable=True) as file:
                file.write(json.dumps(metrics, indent=2).encode())
            shown, title = held_out[-1], self.dataset.folder.resolve().name
            write_report(self.out / REPORT, title, model, metrics, shown, splits[shown], records[shown])
            for path in folder.checkpoints(self.out)[::-1]:
                path.unlink()
        final = {f"final/{split}_{key}": x for split in held_out for key, x in scores[split].items()}
        self.loggers.log(final, len(history))
