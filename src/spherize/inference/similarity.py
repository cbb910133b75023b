"""The files that a model finds most like a given one."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from spherize.data.embeddings import Embeddings
from spherize.errors import InputError
from spherize.inference.model import TrainedModel


def similar(
    model: TrainedModel, query: Path, files: Sequence[Path], top: int, **options: Any
) -> Iterator[dict[str, Any] | InputError]:
    """The errors of files that cannot be read; then the best matches, by the cosine between embeddings.

    The query's own file is no match, though a copy of it is. `options` are those of `predict`.
    """

    def embed(batch: list[Path]) -> list[Any]:
        return [
            row if isinstance(row, InputError) else row.numpy()
            for row in model.embed_each(batch, **options)
        ]

    wanted, reading = model.embed([query], **options)[0].numpy(), model.recipe.reading(**options)
    results = Embeddings(_key(model, repr(reading)), reading).of(files, embed)
    yield from (result for result in results if isinstance(result, InputError))
    found = [
        (file, row) for file, row in zip(files, results, strict=True) if not isinstance(row, InputError)
    ]
    vectors = np.array([wanted, *(row for _, row in found)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    cosines = (vectors[1:] @ vectors[0]).clip(-1, 1)
    for index in np.argsort(-cosines, kind="stable"):
        if top > 0 and not found[index][0].samefile(query):
            top -= 1
            yield {"file": str(found[index][0]), "similarity": float(cosines[index])}


def _key(model: TrainedModel, reading: str) -> str:
    digest = hashlib.sha256(json.dumps([msgspec.to_builtins(model.recipe), reading]).encode())
    for weights in model.state_dict().values():
        digest.update(weights.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
