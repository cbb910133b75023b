"""Calling a model to learn something, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.parameter import is_lazy


@contextmanager
def dry_run(model: nn.Module, evaluating: bool = True) -> Iterator[None]:
    """Calls in here leave the statistics of `model`, its mode and the random state as they were."""
    states = {module: (module.training, dict(module._buffers)) for module in model.modules()}
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        for module, (training, buffers) in states.items():
            module.training = training and not evaluating
            if module.training:
                filled = {key: x for key, x in buffers.items() if x is not None and not is_lazy(x)}
                module._buffers.update({key: x.clone() for key, x in filled.items()})
        with torch.no_grad(), torch.random.fork_rng(devices):
            yield
    finally:
        for module, (training, buffers) in states.items():
            if module.training:
                module._buffers.update(buffers)
            module.training = training
