"""Commands that use a trained model."""

import gc
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from spherize.cli.options import Coverage, Json, Model, Order, Overwrite, RunFolder, Up, output_stems
from spherize.cli.output import say, successes
from spherize.console import format_number
from spherize.errors import InputError, naming

if TYPE_CHECKING:
    from spherize.io.overwrite import OverwriteGuard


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
    trained = loaded(model, Path(files[0]) if len(files) == 1 else None)
    paths = [
        path
        for file in files
        for path in (inputs_in(Path(file), trained) if Path(file).is_dir() else [file])
    ]
    options = {"up": up, "order": order, "coverage": coverage}
    if trained.is_dense:
        from spherize.inference.results import write_predictions

        stems = _stems(map(Path, paths))
        guard = guard_of(stems, model, trained, overwrite)
        results = write_predictions(trained, stems, out, guard, **options)
    else:
        results = trained.predict_each(paths, **options)
    for result in successes(results):
        if as_json:
            print(json.dumps(result), flush=True)
        elif "label" in result:
            say(result["file"], result["label"], f"{result['probability']:.1%}")
        elif trained.is_dense:
            say(*result.values())
        else:
            values = zip(result["values"].items(), trained.target_std.tolist(), strict=True)
            say(result["file"], *(f"{name}={format_number(value, std)}" for (name, value), std in values))


def inputs_in(folder: Path, model: Any) -> list[Path]:
    """The files of the kind that the model reads."""
    from spherize.data.files import files_in
    from spherize.data.readers import reads_maps
    from spherize.io.suffixes import MAP_SUFFIXES, MESH_SUFFIXES

    return files_in(folder, MAP_SUFFIXES if reads_maps(model.recipe.channels) else MESH_SUFFIXES)


def guard_of(files: Iterable[Path], run: Path | None, model: Any, overwrite: bool) -> "OverwriteGuard":
    """It protects the model's own file, the files that the model is given, and the depth that it finds."""
    from spherize.data.inputs import item_at
    from spherize.inference.saved import FILE_NAME, SHIPPED
    from spherize.io.overwrite import OverwriteGuard

    def inputs() -> Iterator[Path]:
        yield from (run, run / FILE_NAME) if run else (SHIPPED,)
        reading = model.recipe.reading()
        for file in files:
            yield file
            with suppress(InputError):  # it is named when the file is read
                yield from filter(None, [item_at(file, reading).depth])

    return OverwriteGuard(inputs(), overwrite)


def loaded(run: Path | None, sole_input: Path | None) -> Any:
    """The model, on its device. Imports make much and free nothing, so the collector is spared them."""
    gc.disable()
    try:
        if sole_input and sole_input.is_file():
            _check_limits(sole_input)
        from spherize.inference.hardware import best_device
        from spherize.inference.saved import load

        return load(run).to(best_device())
    finally:
        gc.freeze()
        gc.enable()


def _check_limits(path: Path) -> None:
    """From the header, since loading PyTorch takes seconds."""
    from spherize.io.limits import HEADER_BYTES, check_header
    from spherize.io.suffixes import IMAGE_SUFFIXES, MESH_SUFFIXES, suffix_of

    if (suffix := suffix_of(path)) in MESH_SUFFIXES:
        with naming(path), path.open("rb") as file:
            check_header(suffix, file.read(HEADER_BYTES), path.stat().st_size)
    elif suffix in IMAGE_SUFFIXES:
        from spherize.io.maps.images import open_image

        with open_image(path):
            pass


def _stems(paths: Iterable[Path]) -> dict[Path, Path]:
    """The name of each file's result, once however often it is given. Several folders are kept apart."""
    files = {_absolute(path): path for path in paths}
    common = os.path.commonpath([path.parent for path in files])
    stems = output_stems([path.relative_to(common) for path in files])
    return dict(zip(files.values(), stems, strict=True))


def _absolute(path: Path) -> Path:
    """Links keep their names, unless a `..` follows, which leads to the parent of a link's target."""
    return Path(os.path.realpath(path.parent), path.name) if ".." in path.parts else path.absolute()


def export(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="MODEL.onnx", help="The file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX, and check it in ONNX Runtime."""
    from spherize.inference.export import export
    from spherize.inference.saved import load

    model = load(run)
    difference = export(model, out, guard_of([], run, model, overwrite))
    say(f"{out}: ONNX Runtime agrees with PyTorch within {difference:.1g}")
