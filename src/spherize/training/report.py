"""A run as one self-contained page."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from spherize.data.samples import Samples
from spherize.io.picture import thumbnail
from spherize.io.whole import writing
from spherize.models import method_for
from spherize.training.classifier import Classifier
from spherize.training.metrics import Scores, held_out_batches

MISTAKES_SHOWN = 12
# Past this many classes a matrix cannot be read, so it keeps those with the most mistakes.
CLASSES_IN_MATRIX = 50


def write_report(
    path: Path,
    title: str,
    model: Classifier,
    metrics: dict[str, Any],
    split: str,
    samples: Samples,
    scores: Scores,
) -> None:
    confusion = scores.confusion
    errors = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:CLASSES_IN_MATRIX])
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["percent"] = "{:.1%}".format
    page = pages.get_template("report.html").render(
        title=title,
        recipe=model.recipe,
        recipe_text=msgspec.json.format(msgspec.json.encode(model.recipe)).decode(),
        method=method_for(model.recipe.method, model.grid),
        metrics=metrics,
        split=split,
        split_names={"val": "validation", "test": "test"},
        curves=[_curve(metrics, "accuracy"), _curve(metrics, "loss")],
        counts=dict(zip(model.classes, confusion.sum(axis=1).tolist(), strict=True)),
        matrix_classes=[model.classes[index] for index in kept],
        matrix=confusion[np.ix_(kept, kept)].tolist(),
        mistakes=_worst_mistakes(model, samples, scores),
        mistake_count=int(np.sum(scores.predicted != scores.labels)),
    )
    with writing(path) as file:
        file.write(page.encode(errors="replace"))


def _curve(metrics: dict[str, Any], quantity: str) -> dict[str, str]:
    history = metrics["history"]
    figure = Figure(figsize=(5.2, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="epoch", title=quantity.capitalize())
    for split, label, colour in (("train", "training", "#8a94a6"), ("val", "validation", "#b5367a")):
        values = [epoch[f"{split}_{quantity}"] for epoch in history]
        axes.plot(
            range(1, len(values) + 1), values, color=colour, label=label, marker="." * (len(values) < 20)
        )
    axes.axvline(metrics["best_epoch"], color="#444", linestyle=":", label="epoch kept")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if quantity == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    png = BytesIO()
    figure.savefig(png, format="png", dpi=180)
    return {"name": quantity, "picture": _data_url(png.getvalue())}


def _worst_mistakes(model: Classifier, samples: Samples, scores: Scores) -> list[dict[str, Any]]:
    """Those that gave the true class the least probability, as the network saw them."""
    wrong = np.flatnonzero(scores.predicted != scores.labels)
    worst = wrong[np.argsort(-scores.losses[wrong])[:MISTAKES_SHOWN]]
    if len(worst) == 0:
        return []
    maps = held_out_batches(model, samples).maps(worst)
    return [
        {
            "name": samples.name(index),
            "truth": model.classes[scores.labels[index]],
            "guess": model.classes[scores.predicted[index]],
            "probability": float(np.exp(scores.log_probabilities[index].max())),
            "picture": _data_url(thumbnail(values, model.grid)),
        }
        for index, values in zip(worst, maps, strict=True)
    ]


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + b64encode(png).decode()
