"""Commands that train a model and score it."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from spherize.cli.options import (
    Coverage,
    Data,
    Devices,
    Fold,
    Json,
    Nodes,
    Order,
    Overwrite,
    RunFolder,
    SkipBad,
    given,
)
from spherize.cli.output import say, say_baseline, say_parts, say_report, say_scores
from spherize.errors import InputError


def train(
    data: Data,
    out: Annotated[
        Path, Option(metavar="RUN", help="A new folder for the model, its metrics and its report.")
    ],
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE.toml", help="By default, the one for the kind of data.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME|RUN", help="A network or a timm backbone; or modelnet10 or a run, to start from."
        ),
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="swhdc, healpix, tangent, wrap or planar.")
    ] = None,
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
    resume: Annotated[bool, Option("--resume", help="Go on with the run in RUN.")] = False,
    overwrite: Overwrite = False,
    skip_bad: SkipBad = False,
    fold: Fold = None,
    order: Order = None,
    coverage: Coverage = None,
    devices: Devices = 1,
    nodes: Nodes = 1,
) -> None:
    """Train a model on a folder."""
    from spherize.data.layouts import open_dataset

    dataset = open_dataset(data, fold, out)  # first, so that a mistake here does not wait for torch
    from spherize.inference.ranks import Ranks
    from spherize.recipes.files import parse_settings, read_recipe
    from spherize.training.folder import earlier_run
    from spherize.training.run import Run

    ranks = Ranks(devices, nodes)  # before anything is said, since only the first process speaks
    options = parse_settings(settings or []) | given(
        model=model,
        method=method,
        grid=grid,
        epochs=epochs,
        seed=seed,
        fold=fold,
        order=order,
        coverage=coverage,
    )
    if resume and not (recipe or options) and (earlier := earlier_run(out)):
        chosen = earlier[0]
    else:
        chosen = read_recipe(
            recipe or dataset.default_recipe, options, dataset.defaults() | {"task": dataset.task}
        )
    if chosen.task != dataset.task:
        raise InputError(f"{data}: is laid out for {dataset.task}, and the recipe is for {chosen.task}")
    if chosen.fold != fold:
        dataset = open_dataset(data, chosen.fold, out)

    metrics = Run(dataset, chosen, out, ranks, resume, skip_bad, overwrite).train()
    if ranks.is_first:
        for split in ("val", "test"):
            if split in metrics:
                say_scores(split, metrics[split])
        if "baseline" in metrics:
            say_baseline(metrics["baseline"])
        say_report(out)


def evaluate(
    run: RunFolder,
    data: Data,
    as_json: Json = False,
    skip_bad: SkipBad = False,
    fold: Fold = None,
    order: Order = None,
    coverage: Coverage = None,
    devices: Devices = 1,
    nodes: Nodes = 1,
) -> None:
    """Score a model on a folder's test split, or on all of it."""
    from spherize.inference import scoring
    from spherize.inference.ranks import Ranks
    from spherize.inference.saved import load

    ranks, changes = Ranks(devices, nodes), given(fold=fold, order=order, coverage=coverage)
    scores = scoring.evaluate(load(run), data, ranks, skip_bad, **changes)
    if ranks.is_first and as_json:
        print(json.dumps(scores))
    elif ranks.is_first:
        say_scores(scores["split"], scores)
        say_parts(scores)


def cache(clear: Annotated[bool, Option("--clear", help="Delete what it holds.")] = False) -> None:
    """Show the place and the size of the cache of prepared data."""
    from spherize.data.cache import cache_bytes, cache_folder, clear_cache

    size = cache_bytes()
    if clear:
        clear_cache()
    say(f"{cache_folder()}: {size / 2**20:,.1f} MiB" + " deleted" * clear)
