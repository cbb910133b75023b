"""What predicting, searching and exporting share: going on past a bad file, and sparing the inputs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from spherize.data.inputs import item_at
from spherize.errors import InputError, Result, all_or_refuse
from spherize.inference.model import TrainedModel
from spherize.io.overwrite import OverwriteGuard

OnError = Callable[[InputError], object] | None


def collected(
    results: Iterable[Result | InputError],
    on_error: OnError,
    on_result: Callable[[Result], object] | None = None,
) -> list[Result]:
    """The results. Errors go to `on_error` as they come, or are raised together at the end."""
    kept: list[Result | InputError] = []
    for result in results:
        if isinstance(result, InputError) and on_error is not None:
            on_error(result)
            continue
        if not isinstance(result, InputError) and on_result is not None:
            on_result(result)
        kept.append(result)
    return all_or_refuse(kept)


def guard_of(model: TrainedModel, files: Iterable[Path], overwrite: bool) -> OverwriteGuard:
    """It protects the model's own file, the files that the model is given, and the depth that it finds."""

    def inputs() -> Iterator[Path]:
        yield from filter(None, [model.path])
        reading = model.recipe.reading()
        for file in files:
            yield file
            with suppress(InputError):  # it is named when the file is read
                yield from filter(None, [item_at(file, reading).depth])

    return OverwriteGuard(inputs(), overwrite)
