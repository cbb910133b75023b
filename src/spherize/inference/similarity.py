"""The files that a model finds most like a given one."""

import hashlib
import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from spherize.console import printable
from spherize.data.embeddings import Embeddings
from spherize.data.inputs import Input, Inputs
from spherize.data.readers import PreprocessConfig
from spherize.errors import InputError
from spherize.inference.model import TrainedModel
from spherize.inference.reading import listed, listed_files
from spherize.inference.results import OnError, collected, guard_of
from spherize.inference.saved import as_model
from spherize.recipes.schema import CUSTOM

MAX_DRAWN = 23


def similar(
    model: TrainedModel | str | PathLike[str] | None,
    query: Input,
    files: str | PathLike[str] | Iterable[str | PathLike[str]],
    top: int = 10,
    *,
    out: str | PathLike[str] | None = None,
    up: str | None = None,
    order: str | None = None,
    coverage: str | None = None,
    overwrite: bool = False,
    on_error: OnError = None,
) -> list[dict[str, Any]]:
    """Find the files that are most like a query, by the cosine between the model's embeddings.

        similarity = u · v / (|u| |v|)

    The files' embeddings are cached by content, so a second search reads only what is new. The query's
    own file is no match, though a copy of it is.

    Args:
        model: A loaded model or a run's path. None is the model of furniture that comes with spherize.
        query: One file, mesh, `Map`, array or tensor.
        files: A folder, which is searched with the folders in it; or several files and folders.
        top: The most matches to give.
        out: A picture to write, of the query's file and the best matches.
        up: The upward axis of mesh files: "x", "y" or "z".
        order: The order of bare HEALPix arrays: "nested" or "ring".
        coverage: The degrees that partial panoramas span, such as "360x120".
        overwrite: Whether to replace `out`. An input is never replaced.
        on_error: Called with the `InputError` of each file that cannot be read, which is then left out.
            Without it, one error that names them all is raised.

    Returns:
        A dict for each match, the best first, with its `file` and its `similarity`, from -1 to 1.

    Examples:
        >>> import spherize as sz, pathlib, tempfile, trimesh
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = trimesh.creation.box().export(f"{folder}/box.stl")
        ...     _ = trimesh.creation.cone(1, 2).export(f"{folder}/cone.stl")
        ...     (match,) = sz.similar(None, trimesh.creation.cone(2, 4), folder, top=1)
        >>> pathlib.Path(match["file"]).name
        'cone.stl'
    """
    if top < 1:
        raise InputError(f"top is the number of matches to give, so it is 1 or more, and not {top}")
    model, options = as_model(model), {"up": up, "order": order, "coverage": coverage}
    reading = model.recipe.reading(**options)
    reader = Inputs(reading, keeps_source=False)
    if len(queries := listed(query, reader)) != 1:
        raise InputError(f"the query holds {len(queries)} inputs; give one, and then the folder to search")
    own = [Path(item) for item in queries if isinstance(item, str | PathLike)]
    candidates = listed_files(files, reader, "only files and folders can be searched")
    guard = guard_of(model, [*own, *candidates], overwrite)
    if out is not None:
        guard.check(Path(out))

    wanted = model.embed(queries, **options)[0].numpy()
    found = collected(_embedded(model, candidates, reading, options), on_error)
    vectors = np.array([wanted, *(row for _, row in found)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    cosines = (vectors[1:] @ vectors[0]).clip(-1, 1)
    matches: list[dict[str, Any]] = []
    for index in np.argsort(-cosines, kind="stable"):
        if len(matches) < top and not any(map(found[index][0].samefile, own)):
            matches.append({"file": str(found[index][0]), "similarity": float(cosines[index])})
    if out is not None:
        guard.check(Path(out))
        _draw(Path(out), own, matches[:MAX_DRAWN], reader)
    return matches


def _embedded(
    model: TrainedModel, files: list[Path], reading: PreprocessConfig, options: dict[str, str | None]
) -> list[tuple[Path, Any] | InputError]:
    """Each file with its embedding, from the cache where it has one."""

    def embed(batch: list[Path]) -> list[Any]:
        rows = model.embed_each(batch, **options)
        return [row if isinstance(row, InputError) else row.numpy() for row in rows]

    rows = Embeddings(_key(model, repr(reading)), reading).of(files, embed)
    return [
        row if isinstance(row, InputError) else (file, row) for file, row in zip(files, rows, strict=True)
    ]


def _key(model: TrainedModel, reading: str) -> str:
    digest = hashlib.sha256(json.dumps([msgspec.to_builtins(model.recipe), reading]).encode())
    if model.recipe.model == CUSTOM:  # its recipe does not say what its layers are
        digest.update(repr(model.network).encode())
    for weights in model.state_dict().values():
        digest.update(weights.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _draw(out: Path, query: list[Path], matches: list[dict[str, Any]], reader: Inputs) -> None:
    from spherize.plots.maps import write_sheet

    shown = [(file, "the query") for file in query]
    shown += [(Path(match["file"]), f"{match['similarity']:.3f}") for match in matches]
    if not shown:
        raise InputError(f"{out}: there is no match to draw")
    titles = [f"{printable(file.name)}\n{note}" for file, note in shown]
    write_sheet(out, [reader.likeness(file) for file, _ in shown], titles)
