"""What a run needs to go on after an epoch. The schedule and all chance follow from its number."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from spherize.errors import InputError, naming
from spherize.inference.saved import read_tensors, write_tensors
from spherize.training.history import Epoch

FILE_NAME = "checkpoint.safetensors"
Weights = dict[str, Tensor]


@dataclass
class Checkpoint:
    history: list[Epoch] = field(default_factory=list)
    weights: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)
    optimiser: dict[int, Weights] = field(default_factory=dict)

    def write(self, path: Path, origin: dict[str, str]) -> None:
        """`origin` has the recipe and the digest of the data."""
        groups = {"weights": self.weights, "best": self.best} | {
            str(n): state for n, state in self.optimiser.items()
        }
        tensors = {f"{group}/{name}": x for group, members in groups.items() for name, x in members.items()}
        write_tensors(path, tensors, origin | {"history": json.dumps(self.history)})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        if not path.exists():
            return cls()
        with naming(path):
            tensors, metadata = read_tensors(path)
            groups: dict[str, Any] = {}
            for key, x in tensors.items():
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = x
            try:
                weights, best = groups.pop("weights"), groups.pop("best")
                return cls(
                    json.loads(metadata["history"]), weights, best, {int(n): s for n, s in groups.items()}
                )
            except (KeyError, ValueError) as error:
                raise InputError(
                    "is no checkpoint; choose another --out to train from the start"
                ) from error
