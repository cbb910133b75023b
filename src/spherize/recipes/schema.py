"""Everything that decides a training run. Saved models hold one, so a key's default never changes."""

import re
from difflib import get_close_matches
from functools import cache
from os import PathLike
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from spherize.data.dataset import Task
from spherize.data.readers import DIGIT, RGB, RGBD, PreprocessConfig, channel_count, reads_maps
from spherize.errors import InputError, naming
from spherize.grids import Equirect, network_grid
from spherize.io.maps.coverage import parse_coverage
from spherize.io.maps.map import IGNORED, MISSING_DEPTH, Options
from spherize.models.registry import OVERALL, method_for
from spherize.recipes.files import read_layers
from spherize.recipes.tables import (
    DEFAULT_GRID,
    DEFAULT_MODEL,
    Layers,
    Table,
    merged,
    overridden,
    plain,
    table_of,
)
from spherize.transforms.augmentation import Amount, Augmentation, Probability, Rotations

Count = Annotated[int, Meta(ge=1)]
CUSTOM = "custom"  # the `model` of a run of the user's own module
# The data decides these keys where a recipe leaves them out. Without data, they have these values.
_FROM_DATA = {"task": "classification", "grid": DEFAULT_GRID, "channels": "depth"}
# A joined model's parts see the same samples, drawn in the same way, as the layer that joins them.
_SHARED_WITH_PARTS = (
    "task",
    "grid",
    "method",
    "up",
    "standardise",
    "train_rotations",
    "test_rotations",
    "validation_fraction",
    "seed",
)
_SCORES = {"classification": ("accuracy", "loss"), "segmentation": ("miou", "accuracy", "loss")}
_LEFT_OUT: Any = msgspec.UNSET


class Optimiser(Struct, frozen=True, forbid_unknown_fields=True):
    name: Literal["adam", "adamw", "muon"] = "adamw"
    learning_rate: Annotated[float, Meta(gt=0, le=1000)] = 1e-3
    weight_decay: Amount = 0.0
    schedule: Literal["one-cycle", "step"] = "one-cycle"
    decay: Probability = 0.9
    decay_every: Count = 25
    min_learning_rate: Amount = 0.0


class Recipe(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """Everything that decides a training run, checked and frozen. `train` takes one as `recipe`.

    The manual's page of recipes has each key's default and its values. A nested table is a dict, whose
    other keys keep their defaults. If `task`, `grid` or `channels` is left out, `train` takes it from
    the data.

    Args:
        task: "classification", "segmentation", "regression" or "map regression".
        model: The name of a network.
        model_options: The network's keywords.
        pretrained: Whether the network starts from ImageNet weights.
        start_from: "modelnet10" or a run, whose weights start this one.
        method: "swhdc", "tangent", "wrap", "planar" or "healpix"; "auto" follows the grid.
        max_dilation: SWHDC's N.
        grid: The network's grid, as an `Equirect`, a `Healpix` or text such as "healpix:5".
        channels: What the network reads: a mesh's channels, "rgb", "rgbd", "fields:N" or "digit".
        up: The meshes' upward axis.
        align: How a mesh is turned before it is projected: "heading" or "axes".
        order: The order of bare HEALPix files: "nested" or "ring".
        coverage: The degrees that partial panoramas span, such as "360x120".
        missing: The values that stand for none.
        depth_scale: A factor for an input's depth.
        ignore: A label to ignore, besides 255.
        averaging: Whether maps are averaged onto a coarser grid, or only interpolated.
        fold: Stanford 2D-3D-S's fold.
        latitude: Whether the network gets each pixel's height as one more channel.
        standardise: Whether each channel is brought to mean 0 and deviation 1.
        train_rotations: The uniform rotations of training samples: "none", "z" or "so3".
        test_rotations: The same for validation and test samples.
        augment: The table of augmentations, such as `{"mirror": {"probability": 0.5}}`.
        epochs: The most passes over the data.
        patience: How many epochs without a better one end the run.
        batch_size: The samples in a step.
        balance: How far sampling evens the classes out, from 0 to 1.
        class_weights: "log" weighs the rare classes of masks more.
        label_smoothing: The share of each label that is spread over all classes.
        distil: The share of each mesh's label that a pretrained teacher decides.
        optimiser: The optimiser's table, such as `{"name": "adam", "learning_rate": 1e-4}`.
        validation_fraction: The share that is held out where the data has no validation split.
        select_by: The validation score that picks the best epoch: "accuracy", "miou" or "loss".
        precision: "float32" or "bf16"; "auto" takes bf16 where the hardware has it.
        seed: It decides the split, the weights, the order and the augmentation.
        parts: The recipes of the parts that the model "stm_overall" joins.

    Examples:
        >>> import spherize as sz
        >>> recipe = Recipe(grid=sz.Healpix(4), epochs=5, optimiser={"learning_rate": 0.01})
        >>> recipe.grid, recipe.optimiser.name, recipe.optimiser.learning_rate
        ('healpix:4', 'adamw', 0.01)
    """

    # Pickles hold the keys by their places, so a new one goes last.
    task: Task = _LEFT_OUT
    model: str = DEFAULT_MODEL
    model_options: dict[str, Any] = field(default_factory=dict)
    pretrained: bool = False
    start_from: str | None = None
    method: str = "auto"
    max_dilation: Count = 4

    grid: str = _LEFT_OUT
    channels: str = _LEFT_OUT
    up: Literal["x", "y", "z"] | None = None
    align: Literal["heading", "axes"] | None = None
    order: Literal["nested", "ring"] | None = None
    coverage: str | None = None
    missing: tuple[float, ...] = MISSING_DEPTH
    depth_scale: Annotated[float, Meta(gt=0)] = 1.0
    ignore: int = IGNORED
    averaging: bool = True
    fold: Literal[1, 2, 3] | None = None
    latitude: bool = False
    standardise: bool = True
    train_rotations: Rotations = "none"
    test_rotations: Rotations = "none"
    augment: Augmentation = Augmentation()

    epochs: Count = 30
    patience: Count | None = None
    batch_size: Annotated[int, Meta(ge=2)] = 32
    balance: Probability = 0.0
    class_weights: Literal["none", "log"] = "none"
    label_smoothing: Probability = 0.0
    distil: Probability = 0.0
    optimiser: Optimiser = Optimiser()
    validation_fraction: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    select_by: Literal["accuracy", "miou", "loss"] = "accuracy"
    precision: Literal["auto", "float32", "bf16"] = "auto"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    parts: tuple["Recipe", ...] = ()

    def __post_init__(self) -> None:
        left_out = vars(self)["_left_out"] = [key for key in _FROM_DATA if getattr(self, key) is _LEFT_OUT]
        for key, kind in _types().items():  # a Struct's constructor checks no type
            value = _FROM_DATA[key] if key in left_out else plain(getattr(self, key), key)
            force_setattr(self, key, _converted(value, kind, key))
        if "channels" in left_out and self.augment.colour.probability:
            force_setattr(self, "channels", RGB)
        self._check()

    @classmethod
    def load(cls, source: str | PathLike[str], **keys: Any) -> "Recipe":
        """Read a built-in recipe or a TOML file.

        Args:
            source: One of `list_recipes()`, or the path of a file.
            **keys: Values in place of its own. A nested table changes only the keys that it names.

        Returns:
            The recipe. `train` gives the same with it as with `source` and `keys`.

        Examples:
            >>> recipe = Recipe.load("meshes", optimiser={"name": "muon"})
            >>> recipe.epochs, recipe.optimiser.name, recipe.optimiser.learning_rate
            (60, 'muon', 0.003)
        """
        return _remembering(read_layers(source).with_options(table_of(keys)))

    def replace(self, **keys: Any) -> "Recipe":
        """Change some keys in a copy.

        Args:
            **keys: The new values. A nested table changes only the keys that it names.

        Returns:
            The copy.

        Examples:
            >>> Recipe(epochs=5).replace(**{"augment.mirror.probability": 0.5}).augment.mirror.probability
            0.5
        """
        return _remembering(layers_of(self).with_options(table_of(keys)))

    def to_dict(self) -> dict[str, Any]:
        """Every key, as a run stores it.

        Returns:
            Nested dicts and lists of numbers and text, which `Recipe(**keys)` takes.

        Examples:
            >>> Recipe(epochs=5).to_dict()["epochs"]
            5
        """
        return plain(self, "recipe")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as a sweep's worker gets, leaves the same keys to the data."""
        return Recipe, msgspec.structs.astuple(self), vars(self)

    def _check(self) -> None:
        grid = network_grid(self.grid)
        method_for(self.method, grid)
        channel_count(self.reading())
        if self.coverage:
            parse_coverage(self.coverage)
        if self.augment.stretch.probability and reads_maps(self.channels):
            raise InputError("only meshes and digits can be stretched; set augment.stretch.probability = 0")
        has_meshes = not reads_maps(self.channels) and self.channels != DIGIT
        if self.align and not has_meshes:
            raise InputError("only meshes can be aligned; leave align out")
        if self.distil and (self.task != "classification" or not has_meshes):
            raise InputError("only classes of meshes can be distilled; set distil = 0")
        if self.augment.colour.probability and self.channels not in (RGB, RGBD):
            raise InputError("only photos have colours; set augment.colour.probability = 0")
        if self.augment.blur.probability and not isinstance(grid, Equirect):
            raise InputError("blur needs an equirect grid; set augment.blur.probability = 0")
        if (self.model == OVERALL) != bool(self.parts):
            raise InputError(f"the model {OVERALL} and [[parts]] go together, as in the recipe stm-overall")
        if any(part.parts for part in self.parts):
            raise InputError("a part cannot have parts of its own")

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape (C, *grid.shape) of one input."""
        return channel_count(self.reading()), *network_grid(self.grid).shape

    def reading(
        self, up: str | None = None, order: str | None = None, coverage: str | None = None
    ) -> PreprocessConfig:
        """How files are read. The arguments take the place of the recipe's own values."""
        options = Options(order or self.order, coverage or self.coverage, self.missing)
        grid = network_grid(self.grid)
        return PreprocessConfig(
            grid,
            self.channels,
            up or self.up,
            options,
            self.depth_scale,
            self.ignore,
            self.averaging,
            self.align,
        )


def layers_of(recipe: Recipe) -> Layers:
    """Those that it was read from. Of one that was built, the keys that differ from their defaults."""
    if layers := vars(recipe).get("_layers"):
        return Layers(*layers)
    defaults, left_out = Recipe().to_dict(), vars(recipe).get("_left_out", ())
    table = {
        key: value
        for key, value in recipe.to_dict().items()
        if (key not in left_out if key in _FROM_DATA else value != defaults[key])
    }
    return Layers("", table, table, {})


def recipe_from(table: Table, options: Table, select_by: str | None) -> Recipe:
    """`table` under `options`. `select_by` is the user's own choice, which the task must have."""
    whole = _with_parts(overridden(table, options), options)
    recipe = _converted(whole, Recipe)
    task = whole.get("task")
    if select_by and select_by not in (scores := _SCORES.get(task or "segmentation", ("loss",))):
        raise InputError(
            f"{task} has no {select_by} to select an epoch by; set select_by to {' or '.join(scores)}"
        )
    return recipe


def _remembering(layers: Layers) -> Recipe:
    with naming(layers.title):
        recipe = recipe_from(layers.chosen, layers.options, layers.stated("select_by"))
    vars(recipe)["_layers"] = tuple(layers)
    return recipe


def _with_parts(table: Table, options: Table) -> Table:
    parts = table.get("parts")
    if not parts or not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        return table
    defaults = Recipe()
    shared = {key: table.get(key, getattr(defaults, key)) for key in _SHARED_WITH_PARTS}
    shared["model_options"] = table.get("model_options", {})
    shared |= {
        key: options[key] for key in options.keys() - {"model", "model_options", "channels", "parts"}
    }
    parts = [merged(part, shared) for part in parts]
    channels = ",".join(str(part.get("channels", "depth")) for part in parts)
    if options.get("channels", channels) != channels:
        raise InputError(f"its parts read {channels!r}, so other channels do not fit")
    return table | {
        "parts": parts,
        "channels": channels,
        "latitude": any(part.get("latitude") for part in parts),
    }


@cache
def _types() -> dict[str, Any]:
    return {key.name: key.type for key in msgspec.structs.fields(Recipe)}


def _converted(value: Any, kind: Any, key: str = "") -> Any:
    """`value` as a `kind`. `key` is its place in a recipe."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, inner = str(error).partition(" - at `$")
        path = (key + inner.removesuffix("`")).removeprefix(".")
        message = cause + f" at `{path}`" * bool(path)
        if unknown := re.match(r"Object contains unknown field `(.*?)`(.*)", message):
            close = get_close_matches(unknown[1].lower(), _keys(Recipe().to_dict()) | {"extends"}, 1, 0.7)
            message = f"unknown key `{unknown[1]}`{unknown[2]}" + "".join(
                f"; did you mean `{name}`?" for name in close
            )
            if close == [unknown[1]]:
                place = unknown[2] or " at the top"
                message = f"`{unknown[1]}` does not belong{place}; keys fall under the [table] above it"
        raise InputError(message) from error


def _keys(table: Table) -> set[str]:
    return set(table).union(*(_keys(inner) for inner in table.values() if isinstance(inner, dict)))
