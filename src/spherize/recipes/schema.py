"""Everything that decides a training run. Saved models hold one, so a key's default never changes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from spherize.data.dataset import Task
from spherize.data.readers import DIGIT, RGB, RGBD, PreprocessConfig, channel_count, reads_maps
from spherize.errors import InputError
from spherize.grids import Equirect, network_grid
from spherize.io.maps.coverage import parse_coverage
from spherize.io.maps.map import IGNORED, MISSING_DEPTH, Options
from spherize.models.registry import OVERALL, method_for
from spherize.transforms.augmentation import Amount, Augmentation, Probability, Rotations

Count = Annotated[int, Meta(ge=1)]


class Optimiser(Struct, frozen=True, forbid_unknown_fields=True):
    name: Literal["adam", "adamw", "muon"] = "adamw"
    learning_rate: Annotated[float, Meta(gt=0, le=1000)] = 1e-3
    weight_decay: Amount = 0.0
    schedule: Literal["one-cycle", "step"] = "one-cycle"
    decay: Probability = 0.9
    decay_every: Count = 25
    min_learning_rate: Amount = 0.0


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/recipes.md explains each key."""

    task: Task = "classification"
    model: str = "compact"
    model_options: dict[str, Any] = field(default_factory=dict)
    pretrained: bool = False
    start_from: str | None = None
    method: str = "auto"
    max_dilation: Count = 4

    grid: str = "equirect:64"
    channels: str = "depth"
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
