"""The training loop."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from spherize.console import note, progress_bar
from spherize.data.batches import FixedBatches, TrainingBatches
from spherize.data.samples import Samples
from spherize.errors import InputError
from spherize.grids.grid import Floats
from spherize.inference.hardware import exact_float32, has_fast_bf16
from spherize.inference.model import TrainedModel
from spherize.inference.ranks import Ranks
from spherize.inference.scoring import records_of
from spherize.inference.tasks.base import Summary
from spherize.recipes.schema import Optimiser
from spherize.training.checkpoint import Checkpoint, Weights
from spherize.training.history import Epoch, best_epoch, criterion, epoch_line
from spherize.training.muon import Muon
from spherize.training.own_loss import Loss, OwnLoss

WARM_UP = 0.2  # the share of a one-cycle schedule's steps in which the learning rate rises
OPTIMISERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}


def learning_rate_factor(optimiser: Optimiser, step: int, steps_per_epoch: int, epochs: int) -> float:
    """The learning rate at a step, as a share of the recipe's.

    `OneCycleLR` is another curve, and the schedulers that multiply the last rate round differently.
    """
    if optimiser.schedule == "step":
        factor = optimiser.decay ** (step // steps_per_epoch // optimiser.decay_every)
    else:
        done = (step + 0.5) / (steps_per_epoch * epochs)
        factor = (
            done / WARM_UP
            if done < WARM_UP
            else (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
        )
    return max(factor, optimiser.min_learning_rate / optimiser.learning_rate)


class Loop:
    def __init__(
        self,
        model: TrainedModel,
        training: Samples,
        validation: Samples,
        ranks: Ranks,
        loss: Loss | None = None,
        has_min_size: bool = True,
    ) -> None:
        self.model, self.validation, self.ranks = model, validation, ranks
        self.recipe = recipe = model.recipe
        fixed = FixedBatches(training, recipe.batch_size, recipe.train_rotations, recipe.seed)
        self.batches = TrainingBatches(
            fixed, recipe.augment, recipe.balance, ranks.rank, ranks.size, has_min_size
        )
        self.bf16 = recipe.precision == "bf16" or (
            recipe.precision == "auto" and has_fast_bf16(ranks.device)
        )
        self.joined = ranks.joined(model)
        self.task = model.task
        self.own_loss = OwnLoss(loss, recipe.task, ranks.device) if loss is not None else None
        kind = OPTIMISERS[recipe.optimiser.name]
        learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimiser = kind(
            learned, recipe.optimiser.learning_rate, weight_decay=recipe.optimiser.weight_decay, fused=True
        )

    def fit(self, state: Checkpoint, on_epoch: Callable[[Checkpoint, bool], None]) -> list[Epoch]:
        """Go on from `state`, and end on the best weights. `on_epoch` is told if an epoch is the best."""
        recipe, history = self.recipe, state.history
        note(
            f"Training {recipe.model} on {len(self.batches.fixed.samples)} samples, validating on "
            f"{len(self.validation)}; {self.ranks.size} × {self.ranks.device.type}, "
            f"{'bf16' if self.bf16 else 'float32'}"
            + f"; going on after epoch {len(history)}"
            * bool(history)
        )
        if history:
            self._restore(state)
        self.scheduler = self._scheduler(len(history))
        while len(history) < recipe.epochs and not self._has_stalled(history):
            with nullcontext() if self.bf16 else exact_float32():
                history.append(self._epoch(history))
            is_best = best_epoch(history, recipe.select_by) == len(history)
            state.weights, state.optimiser = _weights(self.model), self.optimiser.state_dict()["state"]
            state.best = state.weights if is_best else state.best
            on_epoch(state, is_best)
            score = criterion(history, recipe.select_by)
            line = epoch_line(history[-1], self.task.score if score == "loss" else score)
            note(f"epoch {len(history)}/{recipe.epochs}  {line}" + "  best" * is_best)
        self.model.load_state_dict(state.best)
        self.model.eval()
        return history

    def _restore(self, state: Checkpoint) -> None:
        try:
            self.model.load_state_dict(state.weights)
        except RuntimeError as error:
            raise InputError(
                "the run's checkpoint does not fit this network; give the one that it began with"
            ) from error
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state.optimiser})

    def _scheduler(self, epochs_done: int) -> LambdaLR:
        """It has no state but the step, so a checkpoint holds none."""
        settings, steps, epochs = self.recipe.optimiser, len(self.batches), self.recipe.epochs
        self.optimiser.param_groups[0]["initial_lr"] = settings.learning_rate
        factor = partial(learning_rate_factor, settings, steps_per_epoch=steps, epochs=epochs)
        return LambdaLR(self.optimiser, factor, last_epoch=epochs_done * steps - 1)

    def _has_stalled(self, history: list[Epoch]) -> bool:
        best = best_epoch(history, self.recipe.select_by) if history else 0
        if has_stalled := len(history) - best >= (self.recipe.patience or math.inf):
            note(f"Stopping early: no better epoch since {best}")
        return has_stalled

    def _epoch(self, history: list[Epoch]) -> Epoch:
        start, model, number = time.perf_counter(), self.model, len(history) + 1
        records, waiting = self._train(len(history))
        self.ranks.share_buffers(model)
        with torch.autocast(self.ranks.device.type, torch.bfloat16, self.bf16):
            extra = self.own_loss.column if self.own_loss else None
            validation = records_of(model, self.validation, self.ranks, with_bar=False, extra=extra)
        scores = {
            "train": self._summary(np.concatenate(self.ranks.gathered(records))),
            "val": self._summary(validation),
        }
        if not all(math.isfinite(side["loss"]) for side in scores.values()):
            kept = (
                f"; the model of epoch {best_epoch(history, self.recipe.select_by)} is kept"
                if history
                else ""
            )
            cause = "your loss met a NaN target, or " * bool(self.own_loss)
            raise InputError(
                f"the loss turned NaN in epoch {number}, since {cause}the network's values overflowed; "
                f"lower optimiser.learning_rate, or look for huge values in the inputs{kept}"
            )
        keys = [key for key in ("loss", self.task.score, "accuracy") if key in scores["val"]]
        epoch = {f"{side}_{key}": scores[side][key] for side in scores for key in keys}
        return {"number": number} | epoch | {"seconds": time.perf_counter() - start, "waiting": waiting}

    def _summary(self, records: Floats) -> Summary:
        if self.own_loss:
            return self.task.summary(records[:, :-1]) | {"loss": float(records[:, -1].mean())}
        return self.task.summary(records)

    def _train(self, epoch: int) -> tuple[Floats, float]:
        """The records of the samples as they were seen, and the seconds spent waiting for them."""
        device, loss_of = self.ranks.device, self.own_loss or self.task.loss
        torch.manual_seed(
            int(np.random.default_rng([self.recipe.seed, epoch, self.ranks.rank]).integers(2**62))
        )
        self.model.train()
        records, waiting, asked = [], 0.0, time.perf_counter()
        with progress_bar() as bar:
            for batch in bar.track(
                self.batches.epoch(epoch), len(self.batches), description=f"Epoch {epoch + 1}"
            ):
                waiting += time.perf_counter() - asked
                maps, targets = (torch.from_numpy(part).to(device, non_blocking=True) for part in batch)
                with torch.autocast(device.type, torch.bfloat16, self.bf16):
                    outputs = self.joined(maps, apart=True).unflatten(0, (-1, len(maps)))
                    loss = torch.stack([loss_of(member, targets) for member in outputs]).mean()
                loss.backward()
                self.optimiser.step()
                self.optimiser.zero_grad()
                self.scheduler.step()
                record = self.task.records(outputs.detach().mean(0), targets)
                if self.own_loss:
                    record = torch.cat([record, loss.detach().to(record).expand(len(record), 1)], dim=1)
                records.append(record)
                asked = time.perf_counter()
        return torch.cat(records).cpu().numpy(), waiting


def _weights(model: nn.Module) -> Weights:
    return {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}
