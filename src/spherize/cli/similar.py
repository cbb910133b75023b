"""The command that searches a folder by shape or by look."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from spherize.cli.models import guard_of, inputs_in, loaded
from spherize.cli.options import Coverage, Json, Model, Order, Overwrite, Up
from spherize.cli.output import say, successes
from spherize.console import printable
from spherize.errors import InputError

MAX_DRAWN = 23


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
    trained, options = loaded(model, file), {"up": up, "order": order, "coverage": coverage}
    from spherize.inference import similarity

    files = inputs_in(folder, trained)
    guard = guard_of([file, *files], model, trained, overwrite)
    if out:
        guard.check(out)
    results = list(similarity.similar(trained, file, files, top, **options))
    if out:
        matches = [result for result in results if not isinstance(result, InputError)][:MAX_DRAWN]
        guard.check(out)
        _draw(out, file, matches, trained.recipe.reading(**options))
    for match in successes(results):
        if as_json:
            print(json.dumps(match), flush=True)
        else:
            say(match["file"], f"{match['similarity']:.4f}")


def _draw(out: Path, query: Path, matches: list[dict[str, Any]], reading: Any) -> None:
    from spherize.data.inputs import Inputs
    from spherize.plots.maps import write_sheet

    files = [query, *(Path(match["file"]) for match in matches)]
    notes = ["the query", *(f"{match['similarity']:.3f}" for match in matches)]
    titles = [f"{printable(file.name)}\n{note}" for file, note in zip(files, notes, strict=True)]
    write_sheet(out, list(map(Inputs(reading, keeps_source=False).likeness, files)), titles)
