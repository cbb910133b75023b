"""Commands that use a trained model."""

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from spherize.cli.options import Coverage, Json, Model, Order, Overwrite, RunFolder, Up
from spherize.cli.output import report_error, say
from spherize.console import format_number
from spherize.errors import InputError


def predict(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Meshes, panoramas or maps, or folders of them.")
    ],
    model: Model = None,
    as_json: Json = False,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where masks and maps go.")] = Path("predictions"),
    up: Up = None,
    order: Order = None,
    coverage: Coverage = None,
    overwrite: Overwrite = False,
) -> None:
    """Print each file's class or numbers, or write its mask or map."""

    def show(result: dict[str, Any]) -> None:
        if as_json:
            print(json.dumps(result), flush=True)
        elif "label" in result:
            say(result["file"], result["label"], f"{result['probability']:.1%}")
        elif trained.is_dense:
            say(*result.values())
        else:
            values = zip(result["values"].items(), trained.target_std.tolist(), strict=True)
            say(result["file"], *(f"{name}={format_number(value, std)}" for (name, value), std in values))

    with failures_reported(files) as report:
        trained = loaded(model)
        from spherize.inference.prediction import predict

        options: dict[str, Any] = {"up": up, "order": order, "coverage": coverage, "overwrite": overwrite}
        predict(trained, files, out=out, on_result=show, on_error=report, **options)


@contextmanager
def failures_reported(inputs: Sequence[str | Path]) -> Iterator[Callable[[InputError], None]]:
    """Gives a function that reports a file's failure, once. After any, the command ends non-zero.

    Inputs past a limit are reported first, from their headers, since loading PyTorch takes seconds.
    """
    from spherize.io.limits import check_limits

    def report(error: InputError) -> None:
        if str(error) not in reported:
            report_error(error)
        reported.add(str(error))

    reported: set[str] = set()
    refused = 0
    for path in inputs:
        try:
            check_limits([path])
        except InputError as error:
            report(error)
            refused += 1
    if inputs and refused == len(inputs):
        raise Exit(1)
    yield report
    if reported:
        raise Exit(1)


def loaded(run: Path | None) -> Any:
    """The model, on its device. Imports make much and free nothing, so the collector is spared them."""
    gc.disable()
    try:
        from spherize.inference.saved import as_model

        return as_model(run)
    finally:
        gc.freeze()
        gc.enable()


def export(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="MODEL.onnx", help="The file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX, and check it in ONNX Runtime."""
    from spherize.inference.export import export

    difference = export(run, out, overwrite=overwrite)
    say(f"{out}: ONNX Runtime agrees with PyTorch within {difference:.1g}")
