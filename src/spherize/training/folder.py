"""A run's folder: who may write to it, and what an earlier attempt left there."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from spherize.errors import InputError, naming
from spherize.inference import saved
from spherize.io.atomic_write import PARTIAL
from spherize.io.overwrite import OverwriteGuard
from spherize.recipes.schema import Recipe
from spherize.training import checkpoint

METRICS, REPORT = saved.METRICS_NAME, "report.html"
_LOCK = ".training"
_PART = re.compile(rf"part([1-9]\d*)\.{re.escape(checkpoint.FILE_NAME)}")


@contextmanager
def claimed(
    out: Path, resume: bool, overwrite: bool = False, start_from: str | None = None
) -> Iterator[None]:
    """Hold `out` against another run. The system lets go of the lock if this process is killed.

    A folder that is refused is left as it was found.
    """
    lock, is_new = out / _LOCK, not os.path.lexists(os.path.realpath(out))
    with naming(out):
        if os.path.lexists(out) and not out.is_dir():
            raise InputError("already exists, and is no folder; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        is_our_lock = not os.path.lexists(lock)
        if not is_our_lock and (lock.is_symlink() or not lock.is_file() or lock.stat().st_size):
            raise InputError(f"holds a {_LOCK} that spherize did not write; choose another --out")
        try:
            held = FileLock(lock).acquire(timeout=0)
        except Timeout as error:
            raise InputError("is in use by a run that is still going") from error
    try:
        with held:
            _check_vacant(out, resume, overwrite, start_from)
            is_our_lock = True
            for path in filter(_is_partial, out.iterdir()):
                path.unlink()
            yield
    finally:
        if is_our_lock:
            lock.unlink(missing_ok=True)
        with suppress(OSError):
            if is_new:
                out.rmdir()


def _is_partial(path: Path) -> bool:
    return bool(PARTIAL.fullmatch(path.name)) and path.is_file()


def _check_vacant(out: Path, resume: bool, overwrite: bool, start_from: str | None) -> None:
    if all(path.name == _LOCK or _is_partial(path) for path in out.iterdir()) or (resume and _earlier(out)):
        return
    if not any(map(_recipe_of, _run_files(out))):
        raise InputError(f"{out}: already exists, and holds files that are no run's; choose another --out")
    if not overwrite:
        way_out = "--resume to go on with it or " * bool(checkpoints(out))
        raise InputError(
            f"{out}: already exists, and holds a run; choose another --out, or add {way_out}--overwrite "
            "to replace it"
        )
    inputs = [Path(start_from), Path(start_from, saved.FILE_NAME)] if start_from else []
    OverwriteGuard(inputs, overwrite).check(*_run_files(out))


def discard_run(out: Path) -> None:
    """Make way in a folder that was claimed with `overwrite`. Whatever else it holds stays."""
    for path in _run_files(out):
        path.unlink(missing_ok=True)


def _run_files(out: Path) -> list[Path]:
    return [out / METRICS, out / REPORT, out / saved.FILE_NAME, *checkpoints(out)]


def checkpoints(out: Path) -> list[Path]:
    """The run's own: a part's counts only if the recipe in it has that part."""
    parts = [
        path
        for path in sorted(out.glob(f"part*.{checkpoint.FILE_NAME}"))
        if (name := _PART.fullmatch(path.name))
        and (recipe := _recipe_of(path))
        and int(name[1]) <= len(recipe.parts)
    ]
    return [path for path in (out / checkpoint.FILE_NAME, *parts) if path.is_file()]


def _recipe_of(path: Path) -> Recipe | None:
    with suppress(InputError, OSError):
        return saved.recipe_in(saved.read_tensors(path, with_tensors=False)[1])
    return None


def _earlier(out: Path) -> Path | None:
    return next((path for path in (*checkpoints(out), out / saved.FILE_NAME) if path.is_file()), None)


class EarlierRun(NamedTuple):
    recipe: Recipe
    metadata: dict[str, str]


def earlier_run(out: Path) -> EarlierRun | None:
    """The run that `out` holds, finished or not."""
    if (path := _earlier(out)) is None:
        return None
    with naming(path):
        _, metadata = saved.read_tensors(path, with_tensors=False)
        return EarlierRun(saved.recipe_in(metadata), metadata)


def check_same_recipe(out: Path, old: Recipe, new: Recipe) -> None:
    before, now = old.to_dict(), new.to_dict()
    if changed := [f"{key} was {before[key]!r}" for key in before if before[key] != now[key]]:
        raise InputError(
            f"{out}: was trained with another recipe ({'; '.join(changed)}); give the same options or "
            "none, or choose another --out"
        )


def check_same_loss(out: Path, earlier: EarlierRun, name: str) -> None:
    """By its name, which is all that a run can keep of the user's own."""
    if (before := earlier.metadata.get("loss", "")) != name and checkpoints(out):
        way_out = f"the loss {before}; give it again" if before else "its task's loss; leave yours out"
        raise InputError(f"{out}: was trained with {way_out}, or choose another --out")
