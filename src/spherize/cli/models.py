"""Commands that use a trained model."""

import gc
import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from spherize.cli.options import Coverage, Json, Model, Order, RunFolder, Up, files_in, output_stems
from spherize.cli.output import say, successes
from spherize.errors import InputError, naming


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
) -> None:
    """Print each file's class or numbers, or write its mask or map."""
    trained = loaded(model, Path(files[0]) if len(files) == 1 else None)
    paths = [
        path
        for file in files
        for path in (inputs_in(Path(file), trained) if Path(file).is_dir() else [file])
    ]
    results = trained.predict_each(paths, up, order=order, coverage=coverage)
    for result in successes(
        _written(results, list(map(Path, paths)), out) if trained.is_dense else results
    ):
        if as_json:
            print(json.dumps(result), flush=True)
        elif "label" in result:
            say(result["file"], result["label"], f"{result['probability']:.1%}")
        elif trained.is_dense:
            say(*result.values())
        else:
            say(result["file"], *(f"{name}={value:.6g}" for name, value in result["values"].items()))


def inputs_in(folder: Path, model: Any) -> list[Path]:
    """The files of the kind that the model reads."""
    from spherize.data.readers import reads_maps
    from spherize.io.suffixes import MAP_SUFFIXES, MESH_SUFFIXES

    wanted = (MAP_SUFFIXES, "maps") if reads_maps(model.recipe.channels) else (MESH_SUFFIXES, "meshes")
    return files_in(folder, *wanted)


def loaded(run: Path | None, sole_input: Path | None) -> Any:
    """The model, on its device. Imports make much and free nothing, so the collector is spared them."""
    gc.disable()
    try:
        if sole_input and sole_input.is_file():
            _check_limits(sole_input)
        from spherize.training.hardware import best_device
        from spherize.training.saved import load

        return load(run).to(best_device())
    finally:
        gc.freeze()
        gc.enable()


def _check_limits(path: Path) -> None:
    """From the header, since loading PyTorch takes seconds."""
    from spherize.io.declared import HEADER_BYTES, check_header
    from spherize.io.suffixes import IMAGE_SUFFIXES, MESH_SUFFIXES, suffix_of

    if (suffix := suffix_of(path)) in MESH_SUFFIXES:
        with naming(path), path.open("rb") as file:
            check_header(suffix, file.read(HEADER_BYTES), path.stat().st_size)
    elif suffix in IMAGE_SUFFIXES:
        from spherize.io.images import open_image

        with open_image(path):
            pass


def _written(predictions: Any, paths: list[Path], out: Path) -> Any:
    """Files from several folders keep them under `out`."""
    from spherize.training.results import Results

    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    common, folder = os.path.commonpath([path.parent for path in whole]), Results(out)
    for stem, prediction in zip(
        output_stems([path.relative_to(common) for path in whole]), predictions, strict=True
    ):
        try:
            yield prediction if isinstance(prediction, InputError) else folder.write(stem, prediction)
        except InputError as error:
            yield error


def export(
    run: RunFolder, out: Annotated[Path, Option(metavar="MODEL.onnx", help="The file to write.")]
) -> None:
    """Write a model as ONNX, and check it in ONNX Runtime."""
    from spherize.training.export import export
    from spherize.training.saved import load

    difference = export(load(run), out)
    say(f"{out}: ONNX Runtime agrees with PyTorch within {difference:.1g}")
