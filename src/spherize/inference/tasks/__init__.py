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
