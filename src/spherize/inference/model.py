"""A network with its preprocessing and the names of its outputs. Each task is a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike, fspath
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spherize.console import on_all_cores
from spherize.data.batches import Batch
from spherize.data.inputs import Input, Inputs
from spherize.data.readers import RGB, RGBD
from spherize.errors import InputError, all_or_refuse
from spherize.grids import RingGrid, network_grid
from spherize.grids.grid import Float32Array, Floats, Integers
from spherize.inference.hardware import exact_float32
from spherize.io.maps.map import Map
from spherize.models.compact import Compact
from spherize.models.pretrained import colour_moments
from spherize.recipes.schema import Recipe

Summary = dict[str, Any]


class Gallery(NamedTuple):
    """Samples that a report shows."""

    title: str
    text: str
    indices: Integers
    captions: list[str]


class TrainedModel(nn.Module, ABC):
    """Called on maps (B, C, *grid.shape) in their files' units, with NaN for missing pixels."""

    is_dense: ClassVar[bool] = False  # whether it gives a map
    score: ClassVar[str]  # the one that is shown at each epoch
    output_name: ClassVar[str]
    baseline_name: ClassVar[str]
    trained_on_ring = False  # whether its training files were HEALPix maps in RING order
    mean: Tensor
    std: Tensor
    heights: Tensor

    def __init__(self, recipe: Recipe, classes: Sequence[str], network: nn.Module) -> None:
        super().__init__()
        self.recipe, self.classes, self.network = recipe, list(classes), network
        channels, *pixels = recipe.input_shape
        self.register_buffer("mean", torch.zeros(channels, *[1] * len(pixels)))
        self.register_buffer("std", torch.ones(channels, *[1] * len(pixels)))
        if recipe.latitude:
            self.register_buffer("heights", 2 * self.grid.directions()[..., 2], persistent=False)

    @cached_property
    def grid(self) -> RingGrid:
        return network_grid(self.recipe.grid)

    def forward(self, maps: Tensor, apart: bool = False) -> Tensor:
        """With `apart`, an ensemble gives each member's outputs, one batch after another."""
        network = self.network.apart if apart and isinstance(self.network, Compact) else self.network
        return network(self._standardised(maps))

    def adapt(self, training: Iterable[Batch]) -> None:
        """Take what the task needs to know of the training targets."""

    def use_pretrained_moments(self) -> None:
        """Standardise colours as the pretrained weights expect, in place of the data's own statistics."""
        recipe = self.recipe
        is_pretrained = any(own.pretrained for own in recipe.parts or [recipe])
        if is_pretrained and recipe.standardise and recipe.channels in (RGB, RGBD):
            self.mean.view(-1)[:3], self.std.view(-1)[:3] = colour_moments(self.network)

    @abstractmethod
    def baseline(self, targets: Iterable[Any]) -> Tensor:
        """From batches of training targets, the one output that a model which sees no input would give."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    @abstractmethod
    def records(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """All that scoring needs of each sample, in float64: (B, n)."""

    @abstractmethod
    def summary(self, records: Floats) -> Summary:
        """A split's scores, as `metrics.json` holds them."""

    @abstractmethod
    def prediction(self, output: Tensor, source: Map | None) -> dict[str, Any]:
        """What `predict` says of one input. `source` is its map as read, if it was one."""

    @abstractmethod
    def galleries(self, records: Floats) -> list[Gallery]: ...

    def charts(self, records: Floats) -> dict[str, Any]:
        """The task's own parts of the report."""
        return {}

    def as_maps(self, output: Tensor, truth: Any) -> list[Map]:
        """A sample's truth and prediction, if they can be drawn."""
        return []

    def predict(
        self, inputs: Input | Iterable[Input], up: str | None = None, **options: Any
    ) -> list[dict[str, Any]]:
        """A result for each path, mesh or array. `up`, `order` and `coverage` say what files do not."""
        return all_or_refuse(self.predict_each(inputs, up, **options))

    def predict_each(
        self, inputs: Input | Iterable[Input], up: str | None = None, **options: Any
    ) -> Iterator[dict[str, Any] | InputError]:
        """As `predict`, but an input that cannot be read yields its error, and the others go on."""
        for item, row in self._rows(self, inputs, up, options):
            file = fspath(item) if isinstance(item, str | PathLike) else None
            yield row if isinstance(row, InputError) else {"file": file} | self.prediction(*row)

    def embed(self, inputs: Input | Iterable[Input], up: str | None = None, **options: Any) -> Tensor:
        """The features (N, D) that the last linear layer sees."""
        rows = all_or_refuse(self.embed_each(inputs, up, **options))
        if not rows:
            return self.infer(self.features, np.zeros((1, *self.recipe.input_shape), np.float32))[:0]
        return torch.stack(rows)

    def embed_each(
        self, inputs: Input | Iterable[Input], up: str | None = None, **options: Any
    ) -> Iterator[Tensor | InputError]:
        for _, row in self._rows(self.features, inputs, up, options):
            yield row if isinstance(row, InputError) else row[0]

    def features(self, maps: Tensor) -> Tensor:
        if self.is_dense:
            raise InputError(f"a model for {self.recipe.task} gives maps, and has no embedding")
        network: Any = self.network
        return network.forward_head(network.forward_features(self._standardised(maps)), pre_logits=True)

    def infer(self, function: Any, maps: Float32Array) -> Tensor:
        """`function` of maps, in evaluation mode and without gradients or TF32, on the CPU."""
        training = self.training
        self.eval()
        try:
            with torch.no_grad(), exact_float32():
                return function(torch.from_numpy(maps).to(self.mean)).cpu()
        finally:
            self.train(training)

    def _standardised(self, maps: Tensor) -> Tensor:
        maps = (maps - self.mean) / self.std
        maps = maps.masked_fill(maps.isnan(), 0)
        if self.recipe.latitude:
            maps = torch.cat([maps, self.heights.expand_as(maps[:, :1])], dim=1)
        # `to`, since `contiguous` would leave one channel in the format that planar layers run slower in
        return maps.to(memory_format=torch.channels_last) if maps.dim() == 4 else maps

    def _rows(
        self, function: Any, inputs: Input | Iterable[Input], up: str | None, options: dict[str, Any]
    ) -> Iterator[tuple[Input, tuple[Tensor, Map | None] | InputError]]:
        # An array in memory is NESTED, as all of spherize's are, unless the user's own files were RING.
        is_unclear = self.trained_on_ring or self.recipe.order == "ring"
        order = options.get("order") or (None if is_unclear else "nested")
        reader = Inputs(self.recipe.reading(up, **options), self.is_dense, order)
        items, size = reader.listed(inputs), self.recipe.batch_size
        for start in range(0, len(items), size):
            batch = items[start : start + size]
            read = list(on_all_cores(reader.read, batch))
            good = [result[0] for result in read if not isinstance(result, InputError)]
            rows = iter(self.infer(function, np.stack(good)) if good else ())
            for item, result in zip(batch, read, strict=True):
                yield item, result if isinstance(result, InputError) else (next(rows), result[1])


def moments(batches: Iterable[Any]) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation over batches (B, C, ...), without NaN; 1 for a constant."""
    totals, origin = torch.zeros(()), None
    for batch in batches:
        values = torch.from_numpy(batch).double().transpose(0, 1).flatten(1)
        origin = (
            values.nanmean(1).nan_to_num() if origin is None else origin
        )  # a large mean would hide the rest
        values = values - origin[:, None]
        totals = totals + torch.stack(
            [(~values.isnan()).sum(1), values.nansum(1), values.square().nansum(1)]
        )
    assert origin is not None
    mean, square = totals[1:] / totals[0].clamp(min=1)
    std = (square - mean.square()).clamp(min=0).sqrt()
    rounding = float(np.finfo(np.result_type(batch, np.float32)).eps) * (origin + mean).abs()
    return origin + mean, torch.where(std > rounding, std, 1)
