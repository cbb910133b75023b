"""Commands that train a model or use one."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from spherize.cli.maps import Up, meshes_in
from spherize.cli.output import say, say_report, say_scores, successes

Data = Annotated[Path, Argument(metavar="DATA", help="A folder of class folders, or of MNIST's idx files.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def train(
    data: Data,
    out: Annotated[
        Path, Option(metavar="RUN", help="A new folder for the model, its metrics and its report.")
    ],
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE.toml", help="By default, the one tuned for the kind of data.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="One of spherize's networks, or a timm backbone.")
    ] = None,
    method: Annotated[str | None, Option(metavar="NAME", help="swhdc, healpix, tangent, wrap or planar.")] = None,
    grid: Annotated[
        str | None, Option(metavar="NAME:SIZE", help="Such as equirect:64 or healpix:5.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="The most passes over the data.")] = None,
    seed: Annotated[
        int | None, Option(min=0, metavar="N", help="Decides the split and all other chance.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any key of the recipe; repeatable.")
    ] = None,
) -> None:
    """Train a classifier on a folder."""
    from spherize.data.dataset import open_dataset

    dataset = open_dataset(data)
    from spherize.training.recipe_files import parse_settings, read_recipe

    given = {"model": model, "method": method, "grid": grid, "epochs": epochs, "seed": seed}
    options = parse_settings(settings or []) | {
        key: value for key, value in given.items() if value is not None
    }
    chosen = read_recipe(recipe or dataset.default_recipe, options)
    from spherize.training import run  # last, so that a mistake above is not made to wait for Lightning

    metrics = run.train(dataset, chosen, out)
    for split in ("val", "test"):
        if split in metrics:
            say_scores(split, metrics[split])
    say_report(out)


def evaluate(
    run: Annotated[Path, Argument(metavar="RUN", help="What `train --out` wrote.")],
    data: Data,
    as_json: Json = False,
) -> None:
    """Score a model on a folder's test split, or on all of it."""
    from spherize.training import metrics
    from spherize.training.hardware import best_device
    from spherize.training.saved import load

    scores = metrics.evaluate(load(run).to(best_device()), data)
    if as_json:
        print(json.dumps(scores))
        return
    say_scores(scores["split"], scores)
    for name, accuracy in scores["class_accuracy"].items():
        say(f"{accuracy:8.2%}  {name}")


def predict(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Meshes, folders of them, or projected .npy maps.")
    ],
    model: Annotated[Path, Option(metavar="RUN", help="What `train --out` wrote.")],
    as_json: Json = False,
    up: Up = None,
) -> None:
    """Print each file's class and its probability."""
    from spherize.training.hardware import best_device
    from spherize.training.saved import load

    paths = [path for file in files for path in (meshes_in(Path(file)) if Path(file).is_dir() else [file])]
    for prediction in successes(load(model).to(best_device()).predict_each(paths, up)):
        if as_json:
            print(json.dumps(prediction), flush=True)
        else:
            say(prediction["file"], prediction["label"], f"{prediction['probability']:.1%}")


def export(
    run: Annotated[Path, Argument(metavar="RUN", help="What `train --out` wrote.")],
    out: Annotated[Path, Option(metavar="MODEL.onnx", help="The file to write.")],
) -> None:
    """Write a model as ONNX, and check it in ONNX Runtime."""
    from spherize.training.export import export
    from spherize.training.saved import load

    difference = export(load(run), out)
    say(f"{out}: ONNX Runtime agrees with PyTorch within {difference:.1g}")
