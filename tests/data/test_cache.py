"""Entries of the cache, as arrays and embeddings share them."""

import numpy as np
import pytest

import spherize as sz
from spherize.data import embeddings
from spherize.data.cache import cache_bytes, clear_cache
from spherize.data.readers import PreprocessConfig


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Embeds files that hold a number as that number, and gives those that it had to read."""
    monkeypatch.setenv("SPHERIZE_CACHE", str(tmp_path / "cache"))

    def run(*numbers):
        def embed(files):
            read.extend(int(file.read_text()) for file in files)
            return [np.float32([file.read_text()]) for file in files]

        files, read = [tmp_path / f"{number}.npy" for number in numbers], []
        for file in files:
            file.write_text(file.stem)
        found = embeddings.Embeddings("a model", PreprocessConfig(sz.Equirect(4), "rgb")).of(files, embed)
        assert np.concatenate(found).tolist() == list(numbers)
        return read

    return run


def entries(tmp_path):
    return list(tmp_path.glob("cache/embeddings/*/*"))


def test_damage_costs_only_its_own_entry(search, tmp_path):
    assert search(1, 2) == [1, 2]
    (first,) = entries(tmp_path)
    assert search(2, 3) == [3]
    first.write_bytes(first.read_bytes()[:-1])
    assert (search(1, 2, 3), search(1, 2, 3)) == ([1, 2], [])
    assert cache_bytes() > 0
    clear_cache()
    assert entries(tmp_path) == []


def test_many_small_entries_are_joined_without_loss(search, tmp_path, monkeypatch):
    monkeypatch.setattr(embeddings, "MAX_ENTRIES", 3)
    for number in range(4):
        search(number)
    assert (search(0), len(entries(tmp_path)), search(0, 1, 2, 3)) == ([], 1, [])


def test_a_cache_that_cannot_be_written_is_no_file_s_fault(search, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    with pytest.raises(OSError, match=r"^cannot write to the cache, (?!.*cannot write to the cache)"):
        search(1)
