"""The processes of one run: one, or several on Lightning's DDP."""

import logging
import os
import sys
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from spherize import console
from spherize.errors import InputError
from spherize.inference.hardware import best_device

Value = TypeVar("Value")


class Ranks:
    """`devices` processes on each of `nodes` machines; under `torchrun`, those that it started."""

    def __init__(self, devices: int = 1, nodes: int = 1, joins_torchrun: bool = True) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (devices, nodes)):
            raise InputError(f"devices and nodes are whole numbers from 1, not {devices!r} and {nodes!r}")
        self.is_elastic = joins_torchrun and "TORCHELASTIC_RUN_ID" in os.environ
        if self.is_elastic:
            devices = int(os.environ["LOCAL_WORLD_SIZE"])
            nodes = int(os.environ["WORLD_SIZE"]) // devices
        elif nodes > 1 and not os.environ.keys() >= {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"}:
            raise InputError("--nodes needs MASTER_ADDR, MASTER_PORT and NODE_RANK set on each machine")
        elif devices > 1 and not _has_script():
            raise InputError(
                "several devices need a script, which each process runs from its beginning; in a notebook "
                "or at a prompt, leave devices out"
            )
        self.devices, self.nodes, self.size, self.device = devices, nodes, devices * nodes, best_device()
        if self.device.type == "cuda" and devices > torch.cuda.device_count():
            raise InputError(
                f"cannot use {devices} devices, since this machine has {torch.cuda.device_count()} GPU(s)"
            )
        places = (
            ["RANK"] if self.is_elastic else ["LOCAL_RANK"] * (devices > 1) + ["NODE_RANK"] * (nodes > 1)
        )
        # Only the first process speaks and writes.
        self.is_first = all(os.environ.get(name, "0") == "0" for name in places)
        if not self.is_first:
            console.QUIET.set()
        self.rank = 0
        self.fabric: Any = None

    def start(self) -> None:
        """Start the other processes, which run the same command from its beginning, and meet them."""
        if self.size == 1:
            return
        from lightning.fabric import Fabric
        from lightning.fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
        from lightning.fabric.strategies import DDPStrategy

        # Named, or Lightning would take a cluster's job variables as orders.
        cluster = TorchElasticEnvironment() if self.is_elastic else LightningEnvironment()
        strategy = DDPStrategy(cluster_environment=cluster, static_graph=True)
        with ExitStack() as undo:
            for logger in map(logging.getLogger, ("lightning", "lightning.fabric")):
                undo.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.ERROR)
            self.fabric = Fabric(
                accelerator=self.device.type, devices=self.devices, num_nodes=self.nodes, strategy=strategy
            )
            self.fabric.launch()
        self.rank, self.device = self.fabric.global_rank, self.fabric.device

    def joined(self, model: nn.Module) -> nn.Module:
        """`model` on this process's device, with gradients that are averaged over all."""
        model.to(self.device)
        return model if self.size == 1 else self.fabric.setup_module(model)

    def gathered(self, value: Value) -> list[Value]:
        """Every process's `value`, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_first(self, value: Value) -> Value:
        return value if self.size == 1 else self.fabric.broadcast(value)

    def share_buffers(self, model: nn.Module) -> None:
        """Each process has counted its own batch statistics since the last step began."""
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, 0)


def _has_script() -> bool:
    return getattr(sys.modules["__main__"], "__file__", "<stdin>") != "<stdin>" and not hasattr(sys, "ps1")
