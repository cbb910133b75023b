"""A model's results for files and folders, given back or written."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from spherize.data.inputs import Input
from spherize.errors import InputError
from spherize.inference.model import TrainedModel
from spherize.inference.results import OnError, collected
from spherize.inference.saved import as_model


def predict(
    model: TrainedModel | str | PathLike[str] | None,
    inputs: Input | Iterable[Input],
    *,
    out: str | PathLike[str] | None = None,
    up: str | None = None,
    order: str | None = None,
    coverage: str | None = None,
    overwrite: bool = False,
    on_result: Callable[[dict[str, Any]], object] | None = None,
    on_error: OnError = None,
) -> list[dict[str, Any]]:
    """Give each input's class or numbers, or write its mask or map, as `spherize predict` does.

    Args:
        model: A loaded model or a run's path. None is the model of furniture that comes with spherize.
        inputs: A file, a folder, a mesh, a `Map`, an array or a tensor; or several of them.
        out: The folder into which a model that gives maps writes them, each at its file's own size and
            under its name. The inputs must then be files. Other models write nothing.
        up: The upward axis of mesh files: "x", "y" or "z".
        order: The order of bare HEALPix arrays: "nested" or "ring".
        coverage: The degrees that partial panoramas span, such as "360x120".
        overwrite: Whether to replace files in `out`. An input is never replaced.
        on_result: Called with each result as soon as it is ready.
        on_error: Called with the `InputError` of each input that cannot be used, which is then left out.
            Without it, one error that names them all is raised at the end.

    Returns:
        A dict for each input, as `TrainedModel.predict` gives. Where maps are written, it has the input's
            `file` and the paths of the results instead: `mask` and `overlay`, or `values`.

    Examples:
        >>> import spherize as sz, trimesh
        >>> errors = []
        >>> results = sz.predict(None, [trimesh.creation.box(), "absent.stl"], on_error=errors.append)
        >>> len(results), len(errors)
        (1, 1)
    """
    model, options = as_model(model), {"up": up, "order": order, "coverage": coverage}
    results: Iterable[dict[str, Any] | InputError]
    if out is not None and model.is_dense:
        from spherize.inference.result_files import write_predictions

        results = write_predictions(model, inputs, Path(out), overwrite, options)
    else:
        results = model.predict_each(inputs, **options)
    return collected(results, on_error, on_result)
