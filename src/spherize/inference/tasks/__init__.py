"""What a model can be trained to do, one task a module."""

from spherize.inference.tasks.base import Task
from spherize.inference.tasks.classification import Classification
from spherize.inference.tasks.map_regression import MapRegression
from spherize.inference.tasks.regression import Regression
from spherize.inference.tasks.segmentation import Segmentation

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "segmentation": Segmentation,
    "regression": Regression,
    "map regression": MapRegression,
}


def __getattr__(name):  # STOPGAP
    if name != "build_model":
        raise AttributeError(name)
    return __import__("spherize.inference.building", fromlist=[name]).build_model
