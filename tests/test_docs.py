"""Every public name is documented, and the manual's programs run."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import spherize as sz
from spherize._conv.algorithms import Algorithm

DOCS = Path(__file__).parents[1] / "docs"
MODULES = (
    "",
    ".data",
    ".transforms",
    ".nn",
    ".nn.functional",
    ".nn.reference",
    ".metrics",
    ".testing",
    ".demo",
)


def public_names():
    for suffix in MODULES:
        module = import_module(f"spherize{suffix}")
        for name in module.__all__:
            if not inspect.ismodule(member := getattr(module, name)):
                yield f"sz{suffix}.{name}", member


def faults(member):
    """What the docstring of a function or a class lacks."""
    text = inspect.cleandoc(member.__doc__ or "")
    if not re.search(r"^Examples:\n.*^ +>>> ", text, re.M | re.S):
        yield "no example"
    if inspect.isclass(member) and issubclass(member, Exception):
        return
    section = re.search(r"^Args:\n((?: +.*\n|\n)*)", text + "\n", re.M)
    listed = set(re.findall(r"^    \**(\w+)(?: \(.*?\))?:", section[1], re.M)) if section else set()
    parameters = inspect.signature(member).parameters
    if "args" in parameters:
        yield "*args hides its signature"
    if absent := set(parameters) - listed:
        yield f"Args lacks {sorted(absent)}"
    if invented := listed - set(parameters):
        yield f"it does not take {sorted(invented)}"


def test_every_public_name_has_its_arguments_and_an_example():
    found = [f"{name}: {fault}" for name, member in public_names() for fault in faults(member)]
    assert not found, "\n".join(found)


def program_of(page):
    return "".join(
        re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text("utf-8"), re.M | re.S)
    )


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Run a page's Python in an empty folder, and return its variables. `cheaper` replaces pieces of it."""
    monkeypatch.chdir(tmp_path)

    def run(page, cheaper):
        program, names = program_of(page), {}
        for old, new in cheaper.items():
            assert old in program
            program = program.replace(old, new)
        exec(compile(program, f"{page}.md", "exec"), names)
        return names

    return run


def test_fine_tuning_in_ones_own_loop(follow, rooms):
    assert program_of("tutorial-own-loop").split("torch.save")[0].count("\n") <= 20
    Path("rooms").symlink_to(rooms)
    cheaper = {
        "pretrained=True": 'encoder="resnet10t"',
        "Equirect(128)": "Equirect(32)",
        "range(5)": "range(2)",
    }
    names = follow("tutorial-own-loop", cheaper)
    assert 0 < names["miou"].compute() < 1
    assert np.array_equal(sz.read_map("mask.png", kind="labels").values, names["mask"])


def test_a_folder_to_a_model(follow, furniture):
    Path("meshes").symlink_to(furniture)
    cheaper = {"Equirect(32), epochs=12": 'Equirect(16), epochs=4, model_options={"stages": 1}'}
    names = follow("tutorial-folder", cheaper)
    assert names["model"].metrics["baseline"]["test"]["beaten"]
    assert names["scores"]["accuracy"] == names["model"].metrics["test"]["accuracy"]
    assert len(names["matches"]) == 3
    assert Path("model.onnx").stat().st_size > 10_000


def test_a_sky_from_a_simulator(follow):
    cheaper = {"Healpix(2), sz.Healpix(4)": "Healpix(1), sz.Healpix(3)", "epochs=10": "epochs=2"}
    names = follow("tutorial-simulator", cheaper)
    assert names["scores"]["rmse"] < 0.6 * names["strengths"].std()
    assert names["estimate"]["values"] == names["model"].predict([names["skies"][0]])[0]["values"]


def test_the_architecture_page_follows_the_algorithm_that_runs(follow, capsys):
    follow("architecture", {})
    assert "shift-blend" in capsys.readouterr().out
    page = (DOCS / "architecture.md").read_text("utf-8")
    assert [name for name in Algorithm if f"`{name}`" not in page] == []
    source = Path(sz.__file__).parent
    paths = set(re.findall(r"`([\w/]+\.py)`", page)) - {"tests/references.py"}
    assert [path for path in paths if not any(source.rglob(path))] == []
