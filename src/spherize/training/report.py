"""A run as one self-contained page."""

import json
from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spherize.data.readers import RGB, RGBD
from spherize.data.samples import Samples
from spherize.grids.grid import Floats
from spherize.inference.model import TrainedModel
from spherize.inference.scoring import held_out_batches
from spherize.io.atomic_write import atomic_write
from spherize.io.maps.map import Map
from spherize.models import method_for
from spherize.plots.maps import label_palette, thumbnail
from spherize.training.history import SCORE_NAMES, criterion, shown
from spherize.training.report_parts import Gallery, as_maps, charts_of, galleries_of

SCATTERS_SHOWN = 12
_ACCENT = "#b5367a"


def write_report(
    path: Path,
    title: str,
    model: TrainedModel,
    metrics: dict[str, Any],
    split: str,
    samples: Samples,
    records: Floats,
) -> None:
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["percent"] = "{:.1%}".format
    charts, palette = charts_of(model.task, records), bytes(label_palette())
    page = pages.get_template("report.html").render(
        charts,
        title=title,
        recipe=model.recipe,
        recipe_text=json.dumps(model.recipe.to_dict(), indent=2),
        method=method_for(model.recipe.method, model.grid),
        metrics=metrics,
        split=split,
        split_names={"val": "validation", "test": "test"},
        score=model.task.score,
        criterion=criterion(metrics["history"], model.recipe.select_by),
        score_names=SCORE_NAMES,
        shown=shown,
        is_dense=model.is_dense,
        colours={
            name: palette[3 * index : 3 * index + 3].hex() for index, name in enumerate(model.classes)
        },
        curves=[_curve(metrics, model.task.score), _curve(metrics, "loss")],
        scatters=[_scatter(*target) for target in charts.get("scatters", [])[:SCATTERS_SHOWN]],
        galleries=[
            (gallery, _figures(model, samples, gallery)) for gallery in galleries_of(model.task, records)
        ],
    )
    with atomic_write(path) as file:
        # Bytes of a name that are not UTF-8 are spelled out, so that two such names do not look alike.
        file.write(page.encode(errors="surrogateescape").decode(errors="backslashreplace").encode())


def _curve(metrics: dict[str, Any], quantity: str) -> dict[str, str]:
    history, axes = metrics["history"], _axes(5.2)
    axes.set(xlabel="epoch", title=SCORE_NAMES[quantity])
    for split, label, colour in (("train", "training", "#8a94a6"), ("val", "validation", _ACCENT)):
        values = [epoch[f"{split}_{quantity}"] for epoch in history]
        axes.plot(
            range(1, len(values) + 1), values, color=colour, label=label, marker="." * (len(values) < 20)
        )
    axes.axvline(metrics["best_epoch"], color="#444", linestyle=":", label="epoch kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if quantity in ("accuracy", "miou"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return {"name": SCORE_NAMES[quantity], "picture": _drawn(axes)}


def _scatter(name: str, targets: Floats, outputs: Floats) -> dict[str, str]:
    axes = _axes(3.4)
    axes.set(xlabel="truth", ylabel="prediction")
    axes.plot(*[[targets.min(), targets.max()]] * 2, color="#444", linestyle=":")
    axes.scatter(targets, outputs, 9, _ACCENT, alpha=0.6, linewidths=0)
    return {"name": name, "picture": _drawn(axes)}


def _axes(inches: float) -> Any:
    axes = Figure(figsize=(inches, 3.2), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _drawn(axes: Any) -> str:
    png = BytesIO()
    axes.figure.savefig(png, format="png", dpi=180)
    return _data_url(png.getvalue())


def _figures(model: TrainedModel, samples: Samples, gallery: Gallery) -> list[dict[str, Any]]:
    """Each sample as the network saw it; then its target and its prediction, on one scale."""
    if len(gallery.indices) == 0:
        return []
    maps, targets = held_out_batches(model, samples).batch(gallery.indices)
    is_photo, figures = model.recipe.channels in (RGB, RGBD), []
    rows = zip(gallery.indices, gallery.captions, maps, targets, model.infer(model, maps), strict=True)
    for index, caption, values, target, output in rows:
        results = as_maps(model.task, output, target)
        limits = (np.nanmin(target[0]), np.nanmax(target[0])) if results else None
        pictures = [thumbnail(Map(values, model.grid, "photo" if is_photo else "values"))]
        pictures += [thumbnail(result, limits) for result in results]
        figures.append(
            {"name": samples.name(index), "caption": caption, "pictures": list(map(_data_url, pictures))}
        )
    return figures


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + b64encode(png).decode()
