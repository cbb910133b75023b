"""A trained model as ONNX, with what a caller must know as metadata."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib.metadata import version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from spherize.errors import InputError
from spherize.grids import Healpix
from spherize.inference.model import TrainedModel
from spherize.inference.results import guard_of
from spherize.inference.saved import load
from spherize.io.atomic_write import atomic_write

TOLERANCE = 1e-3


def export(
    model: TrainedModel | str | PathLike[str] | None, path: str | PathLike[str], *, overwrite: bool = False
) -> float:
    """Write a model as ONNX, once ONNX Runtime has been seen to give the same outputs.

    The file takes `maps`, float32 (B, C, *grid.shape) for any B, in the units that the model is called
    with. Its metadata names the task, the classes, the grid and the channels. This needs the `onnx` extra.

    Args:
        model: A loaded model or a run's path. None is the model of furniture that comes with spherize.
        path: The file to write, whose name ends in `.onnx`.
        overwrite: Whether to replace a file that exists.

    Returns:
        The largest difference between ONNX Runtime and PyTorch on a trial batch, over the largest output.
            Past 0.001, nothing is written and an `InputError` is raised.

    Examples:
        A name that ONNX's tools would not know is refused before the work, which takes some seconds.

        >>> import spherize as sz
        >>> sz.export(sz.load(), "furniture.pt")
        Traceback (most recent call last):
        spherize.errors.InputError: furniture.pt: give the file a name that ends in .onnx
    """
    model, path = model if isinstance(model, TrainedModel) else load(model), Path(path)
    guard = guard_of(model, [], overwrite)
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: give the file a name that ends in .onnx")
    guard.check(path)
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("exporting needs more libraries: pip install onnx onnxscript onnxruntime")
    import onnxruntime

    if not model.mean.is_cpu or any(layer.training for layer in model.modules()):
        model = deepcopy(model).cpu().eval()
    noise = torch.randn(5, *model.recipe.input_shape, generator=torch.Generator().manual_seed(0))
    example, trial = (model.mean + model.std * noise).split([2, 3])
    with _quiet_exporter():
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["maps"],
            output_names=[model.task.output_name],
            dynamic_shapes=[{0: "batch"}],
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update(_metadata(model))
    for node in program.model.graph.all_nodes():  # stack traces would carry the exporter's file paths
        node.metadata_props.clear()
    content = program.model_proto.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    expected = model.infer(model, trial.numpy()).numpy()
    (actual,) = session.run(None, {"maps": trial.numpy()})
    difference = float(np.abs(actual - expected).max() / np.abs(expected).max())
    if not difference <= TOLERANCE:
        raise InputError(f"ONNX Runtime differs from PyTorch by {difference:.2g}, so nothing was written")
    guard.check(path)
    with atomic_write(path) as file:
        file.write(content)
    return difference


def _metadata(model: TrainedModel) -> dict[str, str]:
    pixels = (
        "pixels are HEALPix, NESTED"
        if isinstance(model.grid, Healpix)
        else "pixel (y, x) is centred at colatitude (y + 0.5) pi / H and longitude (x + 0.5) 2 pi / W"
    )
    return {
        "spherize_version": version("spherize"),
        "task": model.recipe.task,
        "classes": json.dumps(model.classes),
        "grid": str(model.grid),
        "channels": model.recipe.channels,
        "input": f"float32 maps (batch, {', '.join(map(str, model.recipe.input_shape))}), not normalised; "
        f"photos run from 0 to 1; NaN is missing; z is up; {pixels}",
    }


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its remarks are about its own internals, and the result is checked."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
