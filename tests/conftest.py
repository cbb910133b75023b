from pathlib import Path

import pytest
import torch

from spherize.cli import main
from spherize.demo.furniture import write_furniture
from spherize.demo.rooms import write_rooms

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPHERIZE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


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


@pytest.fixture(scope="session")
def furniture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "furniture"
    write_furniture(folder, {"train": 16, "test": 4})
    return folder


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "rooms"
    write_rooms(folder, {"train": 24, "test": 4}, 64)
    return folder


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
def trained_run(furniture, train):
    return train(furniture, "--epochs", 12, "--grid", "equirect:32")


@pytest.fixture
def spherize(capsys):
    """Run the command; returns its exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
