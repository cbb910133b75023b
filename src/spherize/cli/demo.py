"""The main job from end to end, on meshes made on the spot."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from spherize.cli.models import evaluate, predict, train
from spherize.cli.output import say, say_report
from spherize.console import note
from spherize.errors import InputError

MESHES_PER_FAMILY = {"train": 100, "test": 30}
EPOCHS = 10


def demo(
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="A new folder; spherize-demo by default.")
    ] = None,
) -> None:
    """Generate meshes, then train, evaluate and predict on them."""
    from spherize.data.furniture import FAMILIES, write_furniture

    names = (Path("spherize-demo" + f"-{number}" * (number > 1)) for number in count(1))
    out = out or next(name for name in names if not name.exists())
    data, run = out / "meshes", out / "run"
    if data.exists() or run.exists():
        raise InputError(f"{out}: already holds meshes or a run; choose another --out, or remove it")
    note(f"Writing {sum(MESHES_PER_FAMILY.values())} meshes each of {', '.join(FAMILIES)} to {data}")
    write_furniture(data, MESHES_PER_FAMILY)

    say(f"$ spherize train {data} --out {run} --epochs {EPOCHS}")
    train(data, run, epochs=EPOCHS)
    say(f"$ spherize evaluate {run} {data}")
    evaluate(run, data)
    say(f"$ spherize predict {data / '*' / 'test' / '*_000.off'} --model {run}")
    predict([str(path) for path in sorted(data.glob("*/test/*_000.off"))], run)
    say_report(run)
