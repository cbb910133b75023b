"""Progress and notes. They go to standard error, which leaves standard output to results."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from spherize.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that a terminal shows it and does not obey it."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def progress_bar() -> "Progress":
    """A bar that vanishes when done, and is not drawn into a log file."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(
    work: Callable[[Item], Result], items: Sequence[Item], title: str | None = None
) -> Iterator[Result | InputError]:
    """Each item's result or its `InputError`, in order, so that one bad file does not stop the others.

    With a `title`, a bar shows the progress.
    """

    def attempt(item: Item) -> Result | InputError:
        try:
            return work(item)
        except InputError as error:
            return InputError(*error.args)  # without its traceback, which holds the file's bytes

    pool = ThreadPoolExecutor(core_count())
    try:
        results = pool.map(attempt, items)
        if title is None:
            yield from results
        else:
            with progress_bar() as bar:
                yield from bar.track(results, len(items), description=title)
    finally:
        pool.shutdown(cancel_futures=True)
