"""A run's folder: who may write to it, and what an earlier attempt left there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from spherize.errors import InputError, naming
from spherize.io.whole import PARTIAL
from spherize.training import checkpoint, saved
from spherize.training.recipe import Recipe

_LOCK = ".training"


@contextmanager
def claimed(out: Path, resume: bool) -> Iterator[None]:
    """Hold `out` against another run. The system lets go of the lock if this process is killed."""
    is_new = not out.exists()
    with naming(out):
        if not is_new and not out.is_dir():
            raise InputError("already exists, and is no folder; choose another --out")
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(out / _LOCK).acquire(timeout=0)
        except Timeout as error:
            raise InputError("is in use by a run that is still going") from error
    try:
        with lock:
            _check_vacant(out, resume)
            yield
    finally:
        (out / _LOCK).unlink(missing_ok=True)
        with suppress(OSError):
            if is_new:
                out.rmdir()


def _check_vacant(out: Path, resume: bool) -> None:
    for leftover in out.glob(PARTIAL):
        leftover.unlink()
    if any(path.name != _LOCK for path in out.iterdir()) and not (resume and _earlier(out)):
        way_out = "add --resume to go on with it" if checkpoints(out) else "remove it"
        raise InputError(
            f"{out}: already exists, and a run never overwrites; choose another --out, or {way_out}"
        )


def checkpoints(out: Path) -> list[Path]:
    return sorted(out.glob(f"*{checkpoint.FILE_NAME}"))


def _earlier(out: Path) -> Path | None:
    return next((path for path in (*checkpoints(out), out / saved.FILE_NAME) if path.is_file()), None)


def earlier_run(out: Path) -> tuple[Recipe, str] | None:
    """The recipe and the data's digest of the run that `out` holds."""
    if (path := _earlier(out)) is None:
        return None
    with naming(path):
        _, metadata = saved.read_tensors(path, with_tensors=False)
        return saved.recipe_in(metadata), metadata.get("data", "")


def check_same_recipe(out: Path, old: Recipe, new: Recipe) -> None:
    before, now = (msgspec.json.decode(msgspec.json.encode(recipe)) for recipe in (old, new))
    if changed := [f"{key} was {before[key]!r}" for key in before if before[key] != now[key]]:
        raise InputError(
            f"{out}: was trained with another recipe ({'; '.join(changed)}); give the same options or "
            "none, or choose another --out"
        )
