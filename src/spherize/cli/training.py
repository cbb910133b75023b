"""Commands that train a model and score it."""

import json
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Literal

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
from spherize.cli.output import say, say_parts, say_run, say_scores
from spherize.console import QUIET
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
    logger: Annotated[
        Literal["tensorboard"] | None, Option(help="Also log each epoch, in RUN/tensorboard.")
    ] = None,
) -> None:
    """Train a model on a folder."""
    from spherize.recipes.tables import parse_settings
    from spherize.training import api

    keys: dict[str, Any] = parse_settings(settings or [])
    if taken := keys.keys() & signature(api.train).parameters.keys() - {"model"}:
        raise InputError(f"--set takes the keys of a recipe, and `{taken.pop()}` is none")
    keys |= given(model=model, method=method, grid=grid, epochs=epochs, seed=seed)
    keys |= given(fold=fold, order=order, coverage=coverage)
    trained = api.train(
        data,
        out,
        recipe,
        logger=logger,
        resume=resume,
        overwrite=overwrite,
        skip_bad=skip_bad,
        devices=devices,
        nodes=nodes,
        **keys,
    )
    if not QUIET.is_set():
        say_run(out, trained.metrics or {})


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

    scores = scoring.evaluate(
        run,
        data,
        skip_bad=skip_bad,
        fold=fold,
        order=order,
        coverage=coverage,
        devices=devices,
        nodes=nodes,
    )
    if QUIET.is_set():
        return
    if as_json:
        print(json.dumps({"split": scores.split} | scores))
    else:
        say_scores(scores.split, scores)
        say_parts(scores)


def cache(clear: Annotated[bool, Option("--clear", help="Delete what it holds.")] = False) -> None:
    """Show the place and the size of the cache of prepared data."""
    from spherize.data.cache import cache_bytes, cache_folder, clear_cache

    size = cache_bytes()
    if clear:
        clear_cache()
    say(f"{cache_folder()}: {size / 2**20:,.1f} MiB" + " deleted" * clear)
