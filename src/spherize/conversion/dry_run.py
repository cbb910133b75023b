"""Calling a model to learn something, and leaving it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.parameter import is_lazy


@contextmanager
def dry_run(model: nn.Module, evaluating: bool = True) -> Iterator[None]:
    """Calls in here leave the statistics of `model`, its mode and the random state as they were."""
    modes = {module: module.training for module in model.modules()}
    training = [] if evaluating else [module for module, is_training in modes.items() if is_training]
    buffers = [(module, *pair) for module in training for pair in module.named_buffers(recurse=False)]
    buffers = [(module, name, x) for module, name, x in buffers if not is_lazy(x)]
    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        for module in modes:
            module.training &= not evaluating
        for module, name, x in buffers:
            setattr(module, name, x.clone())
        with torch.no_grad(), torch.random.fork_rng(devices):
            yield
    finally:
        for module, name, x in buffers:
            setattr(module, name, x)
        for module, is_training in modes.items():
            module.training = is_training
