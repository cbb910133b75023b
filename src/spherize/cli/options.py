"""Arguments and options that several commands take."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spherize.errors import InputError

Data = Annotated[
    Path, Argument(metavar="DATA", help="A folder, or a zip of one. Its layout tells the task.")
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="What `train --out` wrote.")]
Model = Annotated[
    Path | None,
    Option(metavar="RUN", help="What `train --out` wrote; by default, spherize's model of furniture."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Go on without the files that cannot be read.")]
Devices = Annotated[int, Option(min=1, metavar="N", help="GPUs on each machine, or CPU processes.")]
Nodes = Annotated[int, Option(min=1, metavar="N", help="Machines, which each run this command.")]
Fold = Annotated[
    int | None, Option(min=1, max=3, metavar="N", help="Stanford 2D-3D-S's fold; 1 by default.")
]
Up = Annotated[
    Literal["x", "y", "z"] | None, Option(help="The meshes' upward axis; y for glTF and z for the rest.")
]
Order = Annotated[
    Literal["nested", "ring"] | None, Option(case_sensitive=False, help="For a bare HEALPix array.")
]
Coverage = Annotated[
    str | None, Option(metavar="WxH", help="The degrees that a partial panorama spans, such as 360x120.")
]


def given(**options: object) -> dict[str, object]:
    return {key: value for key, value in options.items() if value is not None}


def files_in(folder: Path, suffixes: tuple[str, ...], what: str) -> list[Path]:
    from spherize.data.files import files_under

    if not (files := files_under(folder, suffixes)):
        raise InputError(f"{folder}: has no {what} ({', '.join(suffixes)})")
    return files


def refuse_same(file: Path, out: Path) -> None:
    if out.exists() and file.exists() and out.samefile(file):
        raise InputError(f"{out}: is the input itself, which would be lost; choose another --out")


def output_stems(paths: Sequence[Path]) -> list[Path]:
    """A name for each file's result. Files that differ only in their suffix keep it."""
    from spherize.io.suffixes import stem_of

    stems = [path.with_name(stem_of(path)) for path in paths]
    uses = Counter(str(stem).lower() for stem in stems)
    return [stem if uses[str(stem).lower()] == 1 else path for stem, path in zip(stems, paths, strict=True)]
