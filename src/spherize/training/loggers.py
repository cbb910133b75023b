"""A run's scores, sent to Lightning's loggers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from spherize.errors import InputError
from spherize.recipes.schema import Recipe

TENSORBOARD = "tensorboard"


class Loggers:
    """None is called before the first checkpoint, since its files would make a run's folder look taken."""

    def __init__(self, given: Any, out: Path, recipe: Recipe, is_first: bool) -> None:
        listed = [] if given is None or given is False else given
        loggers = [_logger(one, out) for one in (listed if isinstance(listed, list | tuple) else [listed])]
        self.loggers, self.recipe, self.has_begun = loggers if is_first else [], recipe, False

    def log(self, scores: Mapping[str, Any], epoch: int, prefix: str = "") -> None:
        """Those of `scores` that are numbers."""
        numbers = {prefix + key: x for key, x in scores.items() if isinstance(x, int | float)}
        for logger in self.loggers:
            if not self.has_begun:
                with suppress(NotImplementedError):  # as Fabric's CSVLogger answers
                    logger.log_hyperparams(self.recipe.to_dict())
            logger.log_metrics(dict(numbers), epoch)
            logger.save()
        self.has_begun = True

    @contextmanager
    def finalising(self) -> Iterator[None]:
        status = "failed"
        try:
            yield
            status = "success"
        finally:
            for logger in self.loggers if self.has_begun else ():
                logger.finalize(status)


def _logger(given: Any, out: Path) -> Any:
    if given == TENSORBOARD:
        if not (find_spec("tensorboard") or find_spec("tensorboardX")):
            raise InputError("logging to TensorBoard needs it: pip install 'spherize[tensorboard]'")
        from lightning.fabric.loggers import TensorBoardLogger

        return TensorBoardLogger(out, TENSORBOARD)
    if not hasattr(given, "log_metrics") or isinstance(given, type):
        raise InputError(f"unknown logger {given!r}; give {TENSORBOARD!r}, or one of Lightning's loggers")
    return given
