"""Progress and notes. They go to standard error, which leaves standard output to results.

A notebook shows standard error as an alarm, so there they go to standard output.
"""

import math
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TYPE_CHECKING, Self, TypeVar

from spherize.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET = Event()  # set in each process of a run but the first
_LOOK_AHEAD = 32  # items a thread, so that one large file does not leave the others idle
_REFRESHES, _BAR_WIDTH = 4, 30  # a second; and characters

Item = TypeVar("Item")
Result = TypeVar("Result")


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that a terminal shows it and does not obey it.

    So are the bytes of a file's name that are not UTF-8, which no page or picture can hold.
    """
    return "".join(char if char.isprintable() else _escaped(char) for char in str(text))


def _escaped(char: str) -> str:
    return f"\\x{ord(char) & 0xFF:02x}" if "\udc80" <= char <= "\udcff" else ascii(char)[1:-1]


def format_number(value: float, deviation: float) -> str:
    """Six digits; or as many as tell apart values that spread by `deviation`, and large ones to hundredths.

    >>> [format_number(value, 5.0) for value in (0.30000001192, 1700000004.66, 2.5e-9)]
    ['0.3', '1700000004.66', '2.5e-09']
    """
    if not (value and deviation and math.isfinite(value) and math.isfinite(deviation)):
        return f"{value:.6g}"
    size, spread = (math.floor(math.log10(abs(number))) for number in (value, deviation))
    digits = max(6, size - spread + 4, size + 3 if 6 <= size <= 12 else 0)
    return f"{value:.{min(digits, sys.float_info.dig)}g}"


def note(text: str, by_any_process: bool = False) -> None:
    if by_any_process or not QUIET.is_set():
        if in_notebook():
            NotebookBar.draw("")
        print(printable(text), file=sys.stdout if in_notebook() else sys.stderr, flush=True)


def in_notebook() -> bool:
    return type(sys.stdout).__module__ == "ipykernel.iostream"


class NotebookBar:
    """One line that a carriage return redraws, since notebooks move no cursor and may have no widgets."""

    width = 0  # of the line that is showing

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.draw("")

    @staticmethod
    def draw(line: str) -> None:
        if line or NotebookBar.width:
            print("\r" + line.ljust(NotebookBar.width), end="" if line else "\r", flush=True)
            NotebookBar.width = len(line)

    def track(
        self, items: Iterable[Item], total: int | None = None, description: str = ""
    ) -> Iterator[Item]:
        total = total or (len(items) if isinstance(items, Sized) else 0)
        start = drawn = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) - drawn >= 1 / _REFRESHES and done <= total:
                bar = ("━" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, "─")
                minutes, seconds = divmod(round((now - start) * (total - done) / done), 60)
                self.draw(f"{description} {bar} {done}/{total}, {minutes}:{seconds:02} left")
                drawn = now


def progress_bar(shown: bool = True) -> "Progress | NotebookBar":
    """A bar that vanishes when done, and is not drawn into a log file."""
    if shown and in_notebook() and not QUIET.is_set():
        return NotebookBar()
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True, force_jupyter=False)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=_REFRESHES,
        disable=QUIET.is_set() or not (shown and console.is_terminal),
    )


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    if len(items) == 1:
        work(items[0])
    else:
        list(prefetch(work, items, core_count(), len(items)))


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

    results = prefetch(attempt, items, core_count(), _LOOK_AHEAD * core_count())
    if title is None:
        yield from results
    else:
        with progress_bar() as bar:
            yield from bar.track(results, len(items), description=title)


def prefetch(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, distance: int
) -> Iterator[Result]:
    """Each item's result in order, made on other threads at most `distance` before it is asked for."""
    pool = ThreadPoolExecutor(threads)
    try:
        pending = deque(pool.submit(work, item) for item in items[:distance])
        for item in items[distance:]:
            pending.append(pool.submit(work, item))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
