import os
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from spherize.cli import main
from spherize.demo.furniture import write_furniture
from spherize.demo.rooms import write_rooms

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def two_threads():
    """For a test that is about threads, since a worker of `pytest -n` has one."""
    count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(count)


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return request.param


@pytest.fixture
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip("the real data sets are not beside the checkout")
    return REAL_DATA


def shared_folder(tmp_path_factory, name, write):
    """Yield a folder that is written once for all workers, and that no test may change."""
    base = tmp_path_factory.getbasetemp()
    base = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder = base / name
    base.mkdir(exist_ok=True)
    with FileLock(base / f"{name}.lock"):
        if not folder.exists():
            write(folder)

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    yield folder
    assert {path for path, _ in before.items() ^ contents().items()} == set()


@pytest.fixture(scope="session")
def furniture(tmp_path_factory):
    counts = {"train": 16, "test": 4}
    yield from shared_folder(tmp_path_factory, "furniture", lambda out: write_furniture(out, counts))


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    counts = {"train": 24, "test": 4}
    yield from shared_folder(tmp_path_factory, "rooms", lambda out: write_rooms(out, counts, 64))


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    """Train into a new folder, and return it."""

    def run(data, *options):
        out = tmp_path_factory.mktemp("runs") / "run"
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["train", *map(str, (data, "--out", out, *options))])
        return out

    return run


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory, furniture, train):
    options = "--epochs", 12, "--grid", "equirect:32"
    yield from shared_folder(tmp_path_factory, "run", lambda out: train(furniture, *options).rename(out))


@pytest.fixture
def spherize(capsys):
    """Run the command; returns its exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
