"""Progress and notes in a notebook."""

import io
import sys
from itertools import count
from types import SimpleNamespace

from spherize import console


def test_a_notebook_gets_one_line_that_is_redrawn_and_then_cleared(monkeypatch, capsys):
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stdout", cell)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=count(step=40).__next__))
    with console.progress_bar() as bar:
        assert list(bar.track("abc", description="Epoch 1")) == ["a", "b", "c"]
    console.note("epoch 1/1")
    _, first, _, last, blank, note = cell.getvalue().split("\r")
    assert first == f"Epoch 1 {'━' * 10}{'─' * 20} 1/3, 1:20 left"
    assert (blank, note, capsys.readouterr().err) == (" " * len(last), "epoch 1/1\n", "")
