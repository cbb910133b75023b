"""Only what spherize wrote is ever deleted."""

import os
import shutil
import zipfile
from pathlib import Path

import pytest

from spherize.data.cache import clear_cache
from spherize.data.layouts.archive import unpacked
from spherize.training.loop import Loop

TINY = ["--grid", "equirect:8", "--epochs", 2, "--set", "model_options.width=4"]
KEY = "0123456789abcdef01234567"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPHERIZE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write(*paths, text="mine"):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return set(paths)


def files_under(folder):
    return set(filter(Path.is_file, folder.rglob("*")))


def zipped(path, names=("a/1.off", "a/2.off", "b/1.off")):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, name)
    return path


def test_clearing_the_cache_frees_our_files_and_no_others(
    cache, furniture, trained_run, tmp_path, spherize
):
    assert spherize("evaluate", trained_run, furniture)[0] == 0
    mugs = furniture / "mug" / "test"
    assert spherize("similar", mugs / "mug_test_000.off", mugs, "--model", trained_run)[0] == 0
    folder, untouched = unpacked(zipped(tmp_path / "a.zip")), unpacked(zipped(tmp_path / "b.zip"))
    names = ["maps/v1-final/a.npy", f"maps/v2-final/{'0' * 64}", "embeddings/v1-mine/index.sqlite"]
    names += ["archives/zip-codes/a.txt", f"archives/zip-{KEY}/photos/a.jpg"]
    mine = write(*(cache / name for name in names), folder / "a" / "1.off", folder / "b" / "notes.txt")
    mine |= write(*(entry / "notes.txt" for entry in cache.glob(f"*/v*-{'?' * 24}")))
    assert spherize("cache", "--clear")[0] == 0
    assert files_under(cache) == mine
    assert not untouched.parent.exists()


def test_entries_of_earlier_revisions_are_freed(cache, spherize):
    home = cache / "archives" / f"zip-{KEY}"
    entries = [
        f"maps/v2-{KEY}/{'a' * 64}",
        f"maps/v2-{KEY}/.{'b' * 32}.partial",
        f"maps/v2-{KEY}/.{KEY}.lock",
    ]
    entries += [f"maps/v1-equirect64-depth/{'a' * 64}", f"embeddings/v2-{KEY}/index.sqlite"]
    write(*(cache / name for name in entries), home / ".lock", text="")
    write(cache / "whole" / "a" / "1.off", cache / "whole" / "b" / "1.off")
    (cache / "whole").rename(home / "Net")
    (mine,) = write(home / "Net" / "b" / "notes.txt")
    while mine.stat().st_ctime_ns <= home.stat().st_mtime_ns:  # the clock's next tick
        mine.touch()
    assert spherize("cache", "--clear")[0] == 0
    assert files_under(cache) == {mine}


@pytest.mark.parametrize(
    "name", ["...zip", "..zip", ".manifest.zip", os.fsdecode(b"caf\xe9.zip")], ids=ascii
)
def test_an_archives_name_cannot_reach_other_archives(cache, tmp_path, name):
    other = unpacked(zipped(tmp_path / "other.zip", ["c/1.off"]))
    folder = unpacked(zipped(tmp_path / name))
    assert files_under(other) == {other / "c" / "1.off"}
    assert files_under(folder) == {folder / name for name in ("a/1.off", "a/2.off", "b/1.off")}


def test_work_in_an_unpacked_archive_is_neither_lost_nor_trained_on(cache, tmp_path):
    first = unpacked(archive := zipped(tmp_path / "a.zip"))
    (first / "b" / "1.off").unlink()
    assert (unpacked(archive), (first / "b" / "1.off").read_text()) == (first, "b/1.off")
    mine = write(first / "a" / "1.off", first / "c" / "1.off")
    second = unpacked(archive)
    assert sorted(path.read_text() for path in files_under(second)) == ["a/1.off", "a/2.off", "b/1.off"]
    assert unpacked(archive) == second
    for _ in range(2):
        clear_cache()
        assert files_under(cache) == mine
        unpacked(archive)


def test_a_run_deletes_its_own_checkpoint_alone(furniture, tmp_path, spherize, monkeypatch):
    run, epoch, left = tmp_path / "run", Loop._epoch, iter([True])

    def interrupted(*args):
        if not next(left, False):
            raise KeyboardInterrupt
        return epoch(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_epoch", interrupted)
        assert spherize("train", furniture, "--out", run, *TINY)[0] != 0
    mine = write(run / ".draft.partial", run / "part2.checkpoint.safetensors")
    for name in ("backup-checkpoint.safetensors", "part1.checkpoint.safetensors"):
        mine.add(shutil.copy(run / "checkpoint.safetensors", run / name))
    write(run / f".{'c' * 32}.partial")
    assert spherize("train", furniture, "--out", run, "--resume")[0] == 0
    assert {path.name for path in files_under(run) - mine} == {
        "model.safetensors",
        "metrics.json",
        "report.html",
    }
    assert mine < files_under(run)


@pytest.mark.parametrize("name", [".training", ".draft.partial", "backup-checkpoint.safetensors"])
@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_a_folder_that_is_refused_is_left_as_it_was(furniture, tmp_path, spherize, name, flags):
    (mine,) = write(tmp_path / name)
    status, _, errors = spherize("train", furniture, "--out", tmp_path, *TINY, *flags)
    assert (status, "choose another --out" in errors, "remove" in errors) == (1, True, False)
    assert (files_under(tmp_path), mine.read_text()) == ({mine}, "mine")


def test_a_failed_run_keeps_a_folder_that_it_did_not_make(furniture, tmp_path, spherize):
    (tmp_path / "mine").mkdir()
    assert spherize("train", furniture, "--out", tmp_path / "new/../mine", "--model", "stm_unet")[0] == 1
    assert (tmp_path / "mine").is_dir()
