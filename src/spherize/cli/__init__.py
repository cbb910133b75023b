"""The `spherize` command: parse, call, print. Each command imports what it needs, so that help is quick."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from io import TextIOWrapper
from typing import Annotated, Any

import typer

from spherize import __version__
from spherize.cli import demo, maps, models, similar, training
from spherize.cli.output import report_error
from spherize.console import note
from spherize.errors import InputError

app = typer.Typer(
    help="Deep learning on the sphere, from a folder of data to a trained model.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for function in (
    demo.demo,
    training.train,
    training.evaluate,
    models.predict,
    similar.similar,
    models.export,
    maps.project,
    maps.resample,
    maps.show,
    training.cache,
):
    app.command()(function)

_COARSER = "choose a coarser --grid"
_LESS_MEMORY = {
    "train": ("lower the batch with --set batch_size=N", _COARSER, "choose a smaller --model"),
    "evaluate": ("use smaller files",),
    "predict": ("use smaller files",),
    "show": ("use a smaller file",),
    "project": (_COARSER,),
    "resample": (_COARSER,),
}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"spherize {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def _show_warning(message: Warning | str, *origin: Any, **more: Any) -> None:
    note(f"warning: {message}")


def _stop(number: int, frame: Any) -> None:
    """Leave by an exception, so that half-written files are removed."""
    sys.exit(128 + number)


def command() -> None:
    """The program's entry. Collecting cycles among what imports create is a third of a short run."""
    gc.set_threshold(100_000)
    # PyTorch's idle threads would spin on the cores that prepare the next batch, which costs a fifth more.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # Without a handler, its remarks on a damaged file would be printed beside the refusal.
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
    if isinstance(sys.stdout, TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    status = [1]
    atexit.register(_leave, status)  # first, so that it runs after every library's handler
    try:
        main()
    except SystemExit as stop:
        status[0] = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise


def _leave(status: list[int]) -> None:
    """Taking PyTorch's modules apart is a tenth of a short run."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status[0])


def main(arguments: list[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, _stop)
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="spherize")
        except Exception as error:
            exhaustion = _out_of_memory(error, arguments or sys.argv[1:])
            if exhaustion is None and not isinstance(error, InputError | OSError):
                raise
            report_error(exhaustion or error)
            sys.exit(1)


def _out_of_memory(error: Exception, arguments: list[str]) -> Exception | None:
    from spherize.memory import exhausted_memory

    if not (memory := exhausted_memory(error)):
        return None
    name = next((word for word in arguments if not word.startswith("-")), "")
    ways = [*_LESS_MEMORY.get(name, ()), "close other programs", "use a machine with more memory"]
    if memory == "GPU memory":
        ways[-1] = "use the CPU, by setting CUDA_VISIBLE_DEVICES=''"
    return MemoryError(f"out of {memory}; {', '.join(ways[:-1])}, or {ways[-1]}")
