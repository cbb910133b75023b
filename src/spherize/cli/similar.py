"""The command that searches a folder by shape or by look."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from spherize.cli.models import failures_reported, loaded
from spherize.cli.options import Coverage, Json, Model, Order, Overwrite, Up
from spherize.cli.output import say
from spherize.errors import InputError


def similar(
    file: Annotated[Path, Argument(metavar="FILE", help="The mesh, panorama or map to look for.")],
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where to look, with the folders in it.")],
    model: Model = None,
    top: Annotated[int, Option(min=1, metavar="N", help="How many matches to give.")] = 10,
    as_json: Json = False,
    out: Annotated[Path | None, Option(metavar="PICTURE.png", help="Draw the matches too.")] = None,
    up: Up = None,
    order: Order = None,
    coverage: Coverage = None,
    overwrite: Overwrite = False,
) -> None:
    """Print the files that are most like one, the best first."""
    if not folder.is_dir():
        raise InputError(f"{folder}: is no folder; give the file first, and then the folder to search")
    with failures_reported([file]) as report:
        trained = loaded(model)
        from spherize.inference.similarity import similar

        options: dict[str, Any] = {"up": up, "order": order, "coverage": coverage, "overwrite": overwrite}
        for match in similar(trained, file, folder, top, out=out, on_error=report, **options):
            if as_json:
                print(json.dumps(match), flush=True)
            else:
                say(match["file"], f"{match['similarity']:.4f}")
