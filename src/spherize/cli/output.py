"""What commands print."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import typer

from spherize.console import note, printable
from spherize.errors import InputError, Result


def report_error(error: Exception) -> None:
    for line in str(error).split("\n"):
        note(f"error: {line}")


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
    say(
        f"{split}: accuracy {scores['accuracy']:.2%}, "
        f"mean class accuracy {scores['mean_class_accuracy']:.2%}, {scores['count']} samples"
    )


def say_report(run: Path) -> None:
    say(f"report: {(run / 'report.html').resolve()}")
