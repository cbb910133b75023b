"""The main jobs from end to end, on data made on the spot."""

from itertools import count
from os.path import lexists, realpath
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from spherize.cli.models import predict
from spherize.cli.options import Overwrite
from spherize.cli.output import say, say_report
from spherize.cli.training import evaluate, train
from spherize.console import note
from spherize.errors import InputError

MESHES_PER_FAMILY = {"train": 100, "test": 30}
ROOMS, ROOM_HEIGHT = {"train": 200, "test": 30}, 256
EPOCHS = 10


def demo(
    kind: Annotated[
        Literal["meshes", "rooms"], Argument(help="Classify meshes, or segment panoramas.")
    ] = "meshes",
    out: Annotated[
        Path | None, Option(metavar="FOLDER", help="A new folder; spherize-demo by default.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Generate data, then train, evaluate and predict on it."""
    from spherize.demo import write_furniture, write_rooms
    from spherize.demo.furniture import FAMILIES

    names = (Path("spherize-demo" + f"-{number}" * (number > 1)) for number in count(1))
    out = out or next(name for name in names if not lexists(name))
    data, run = out / kind, out / "run"
    written = [data, run] + [out / "predictions"] * (kind == "rooms")
    taken = [path for path in written if lexists(realpath(path))]
    if taken and not overwrite:
        raise InputError(f"{taken[0]}: already exists; choose another --out, or add --overwrite")
    if kind == "meshes":
        note(f"Writing {sum(MESHES_PER_FAMILY.values())} meshes each of {', '.join(FAMILIES)} to {data}")
        write_furniture(data, MESHES_PER_FAMILY)
        recipe, some = "meshes", "*/test/*_000.off"
    else:
        note(f"Writing {sum(ROOMS.values())} rooms, with their depth and their labels, to {data}")
        write_rooms(data, ROOMS, ROOM_HEIGHT)
        recipe, some = "rooms-demo", "test/images/room_00[0-2].jpg"

    say(f"$ spherize train {data} --out {run} --recipe {recipe} --epochs {EPOCHS}")
    train(data, run, recipe, epochs=EPOCHS, overwrite=overwrite)
    say(f"$ spherize evaluate {run} {data}")
    evaluate(run, data)
    say(
        f"$ spherize predict {data / some} --model {run}"
        + f" --out {out / 'predictions'}" * (kind == "rooms")
    )
    predict(
        [str(path) for path in sorted(data.glob(some))], run, out=out / "predictions", overwrite=overwrite
    )
    say_report(run)
