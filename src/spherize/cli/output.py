"""What commands print."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from spherize.console import note, printable
from spherize.errors import InputError, Result

_SCORES = (
    ("miou", "mIoU", ".2%"),
    ("accuracy", "accuracy", ".2%"),
    ("mean_class_accuracy", "mean class accuracy", ".2%"),
    ("rmse", "RMSE", ".4g"),
    ("mae", "MAE", ".4g"),
)


def report_error(error: Exception) -> None:
    for line in str(error).split("\n"):
        note(f"error: {line}", by_any_process=True)


def successes(results: Iterable[Result | InputError]) -> Iterator[Result]:
    """Report each failure as it comes, finish the rest, and then exit non-zero if there was any."""
    failed = False
    for result in results:
        if isinstance(result, InputError):
            report_error(result)
            failed = True
        else:
            yield result
    if failed:
        raise typer.Exit(1)


def say(*fields: object) -> None:
    print(*map(printable, fields), sep="\t", flush=True)


def say_scores(split: str, scores: dict[str, Any]) -> None:
    parts = [f"{name} {scores[key]:{form}}" for key, name, form in _SCORES if key in scores]
    say(f"{split}: {', '.join(parts)}, {scores['count']} samples")


def say_baseline(baseline: dict[str, Any]) -> None:
    for split in ("val", "test"):
        if scores := baseline.get(split):
            own = next(f"{name} {scores[key]:{form}}" for key, name, form in _SCORES if key in scores)
            targets = ", ".join(scores.get("unbeaten_targets", ()))
            verdict = "; the model does not beat it" + f" on {targets}" * bool(targets)
            say(f"baseline on {split}, {baseline['name']}: {own}" + verdict * (not scores["beaten"]))


def say_parts(scores: dict[str, Any]) -> None:
    """Each class's score, or each target's."""
    for name, share in scores.get("class_iou", scores.get("class_accuracy", {})).items():
        say(f"{share:8.2%}  {name}")
    for name, errors in scores.get("targets", {}).items():
        say(f"RMSE {errors['rmse']:<10.4g} MAE {errors['mae']:<10.4g} {name}")


def say_run(run: Path, metrics: dict[str, Any]) -> None:
    for split in ("val", "test"):
        if split in metrics:
            say_scores(split, metrics[split])
    say_baseline(metrics.get("baseline", {}))
    say_report(run)


def say_report(run: Path) -> None:
    say(f"report: {(run / 'report.html').resolve()}")
