"""A network with its preprocessing and the names of its outputs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spherize.data.inputs import Input, Inputs
from spherize.data.readers import RGB, RGBD
from spherize.errors import InputError, all_or_refuse
from spherize.grids import RingGrid, network_grid
from spherize.grids.grid import Float32Array
from spherize.inference.hardware import exact_float32
from spherize.inference.reading import Output, outputs_of
from spherize.inference.tasks import TASKS
from spherize.inference.tasks.base import Task
from spherize.models.compact import Compact
from spherize.models.pretrained import colour_moments
from spherize.nn.losses import relative_areas
from spherize.recipes.schema import CUSTOM, Recipe


class TrainedModel(nn.Module):
    """What `sz.train` and `sz.load` give: a network that standardises its own inputs.

    Args:
        recipe: The recipe that it is trained with.
        classes: The names of its outputs.
        network: The module that maps standardised inputs to outputs.

    Attributes:
        recipe: The recipe that it was trained with.
        classes: The names of its classes, or of the numbers that it predicts.
        network: The module inside, which takes standardised maps.
        metrics: What the run's `metrics.json` holds, or None where there is no such file.
        path: The file that it was loaded from.

    Examples:
        >>> import spherize as sz
        >>> model = sz.load()
        >>> model.recipe.task, len(model.classes)
        ('classification', 10)
    """

    metrics: dict[str, Any] | None = None
    path: Path | None = None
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
        if self.is_dense:
            self.register_buffer("areas", relative_areas(self.grid), persistent=False)
        for name, values in self.task.initial_buffers().items():
            self.register_buffer(name, values)

    @cached_property
    def grid(self) -> RingGrid:
        """The grid of the maps that it is called on."""
        return network_grid(self.recipe.grid)

    @property
    def task(self) -> Task:
        """Its loss and its scores."""
        buffers = dict(self.named_buffers(recurse=False))
        return TASKS[self.recipe.task](self.recipe, self.classes, self.grid, buffers)

    @property
    def is_dense(self) -> bool:
        """Whether it gives a map for each input."""
        return TASKS[self.recipe.task].is_dense

    def forward(self, maps: Tensor, apart: bool = False) -> Tensor:
        """Run the network on maps that are already on the model's grid.

        Args:
            maps: (B, C, *grid.shape), in their files' units, with NaN for missing pixels.
            apart: Whether an ensemble gives each member's outputs, one batch after another.

        Returns:
            Logits over `classes`, or numbers in the targets' own units. Their shape is (B, K), or
                (B, K, *grid.shape) for a model that gives maps.
        """
        network = self.network.apart if apart and isinstance(self.network, Compact) else self.network
        raw = network(self._standardised(maps))
        if isinstance(raw, Mapping):  # as torchvision's segmenters and Hugging Face's models give
            raw = raw.get("out", raw.get("logits"))
        if not isinstance(raw, Tensor):
            raise InputError("the network must give one tensor, or a dict with `out` or `logits`")
        return self.task.outputs(raw)

    def predict(
        self,
        inputs: Input | Iterable[Input],
        up: str | None = None,
        *,
        order: str | None = None,
        coverage: str | None = None,
    ) -> list[dict[str, Any]]:
        """Read each input as the training data was read, and say what the model makes of it.

        Args:
            inputs: A file, a folder, a `Mesh`, a `trimesh.Trimesh`, a `Map`, an array or a tensor; or
                several of them.
            up: The upward axis of mesh files: "x", "y" or "z".
            order: The order of bare HEALPix arrays: "nested" or "ring".
            coverage: The degrees that partial panoramas span, such as "360x120".

        Returns:
            A dict for each input, with its `file` or None. A classification has `label` and
                `probability`, and a regression has `values` by name. A segmentation has `mask`, and a
                regression of maps has `values`, as arrays of the input's own size. These two also have
                the result as a `Map`, in `map`, and the input as one, in `source`.

        Examples:
            >>> import spherize as sz, trimesh
            >>> (result,) = sz.load().predict(trimesh.creation.box())
            >>> sorted(result)
            ['file', 'label', 'probability']
        """
        return all_or_refuse(self.predict_each(inputs, up, order=order, coverage=coverage))

    def predict_each(
        self,
        inputs: Input | Iterable[Input],
        up: str | None = None,
        *,
        order: str | None = None,
        coverage: str | None = None,
    ) -> Iterator[dict[str, Any] | InputError]:
        """As `predict`, but an input that cannot be read yields its error, and the others go on."""
        for output in self._outputs(self, inputs, up, order, coverage):
            if isinstance(output, InputError):
                yield output
            else:
                yield {"file": output.file} | self.task.prediction(output.values, output.source)

    def embed(
        self,
        inputs: Input | Iterable[Input],
        up: str | None = None,
        *,
        order: str | None = None,
        coverage: str | None = None,
    ) -> Tensor:
        """Describe each input by the features that the last linear layer sees.

        Args:
            inputs: What `predict` takes.
            up: The upward axis of mesh files: "x", "y" or "z".
            order: The order of bare HEALPix arrays: "nested" or "ring".
            coverage: The degrees that partial panoramas span, such as "360x120".

        Returns:
            The features, (N, D), on the CPU.

        Examples:
            >>> import spherize as sz, trimesh
            >>> len(sz.load().embed([trimesh.creation.box(), trimesh.creation.cone(1, 2)]))
            2
        """
        rows = all_or_refuse(self.embed_each(inputs, up, order=order, coverage=coverage))
        if not rows:
            return self.infer(self.features, np.zeros((1, *self.recipe.input_shape), np.float32))[:0]
        return torch.stack(rows)

    def embed_each(
        self,
        inputs: Input | Iterable[Input],
        up: str | None = None,
        *,
        order: str | None = None,
        coverage: str | None = None,
    ) -> Iterator[Tensor | InputError]:
        """As `embed`, but an input that cannot be read yields its error, and the others go on."""
        for output in self._outputs(self.features, inputs, up, order, coverage):
            yield output if isinstance(output, InputError) else output.values

    def features(self, maps: Tensor) -> Tensor:
        """What the last linear layer sees of maps (B, C, *grid.shape): (B, D)."""
        if self.is_dense:
            raise InputError(f"a model for {self.recipe.task} gives maps, and has no embedding")
        network: Any = self.network
        maps = self._standardised(maps)
        if self.recipe.model == CUSTOM:
            return _input_of_last_linear(network, maps)
        return network.forward_head(network.forward_features(maps), pre_logits=True)

    def infer(self, function: Callable[[Tensor], Tensor], maps: Float32Array) -> Tensor:
        """`function` of maps, in evaluation mode and without gradients or TF32, on the CPU."""
        training = self.training
        self.eval()
        try:
            with torch.no_grad(), exact_float32():
                return function(torch.from_numpy(maps).to(self.mean)).cpu()
        finally:
            self.train(training)

    def use_pretrained_moments(self) -> None:
        """Standardise colours as the pretrained weights expect, in place of the data's own statistics."""
        recipe = self.recipe
        is_pretrained = any(own.pretrained for own in recipe.parts or [recipe])
        if is_pretrained and recipe.standardise and recipe.channels in (RGB, RGBD):
            self.mean.view(-1)[:3], self.std.view(-1)[:3] = colour_moments(self.network)

    def _standardised(self, maps: Tensor) -> Tensor:
        maps = (maps - self.mean) / self.std
        maps = maps.masked_fill(maps.isnan(), 0)
        if self.recipe.latitude:
            maps = torch.cat([maps, self.heights.expand_as(maps[:, :1])], dim=1)
        if self.recipe.model == CUSTOM:  # it may call `view`, which channels-last would break
            return maps.contiguous()
        # `to`, since `contiguous` would leave one channel in the format that planar layers run slower in
        return maps.to(memory_format=torch.channels_last) if maps.dim() == 4 else maps

    def _outputs(
        self,
        function: Callable[[Tensor], Tensor],
        inputs: Input | Iterable[Input],
        up: str | None,
        order: str | None,
        coverage: str | None,
    ) -> Iterator[Output | InputError]:
        # An array in memory is NESTED, as all of spherize's are, unless the user's own files were RING.
        is_unclear = self.trained_on_ring or self.recipe.order == "ring"
        array_order = order or (None if is_unclear else "nested")
        reader = Inputs(self.recipe.reading(up, order, coverage), self.is_dense, array_order)
        return outputs_of(partial(self.infer, function), inputs, reader, self.recipe.batch_size)


def _input_of_last_linear(network: nn.Module, maps: Tensor) -> Tensor:
    """The last to run, which need not be the last that was assigned."""
    seen: dict[str, Tensor] = {}
    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs: seen.update(last=inputs[0]))
        for layer in network.modules()
        if isinstance(layer, nn.Linear)
    ]
    try:
        network(maps)
    finally:
        for hook in hooks:
            hook.remove()
    if not seen:
        raise InputError(f"the network {type(network).__name__} runs no nn.Linear, so it has no embedding")
    return seen["last"].flatten(1)
