"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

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
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace outputs that exist, though never an input.")
]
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


def given(**options: object) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}
