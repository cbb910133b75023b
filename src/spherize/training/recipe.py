"""Everything that decides a training run. Saved models hold one, so a key's default never changes."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from spherize.data.augmentation import Amount, Augmentation, Probability, Rotations
from spherize.data.dataset import DIGIT
from spherize.errors import InputError
from spherize.grids import Equirect, parse_grid
from spherize.meshes import Projection
from spherize.models.registry import OVERALL, method_for

Count = Annotated[int, Meta(ge=1)]


class Optimiser(Struct, frozen=True, forbid_unknown_fields=True):
    name: Literal["adam", "adamw"] = "adamw"
    learning_rate: Annotated[float, Meta(gt=0, le=1000)] = 1e-3
    weight_decay: Amount = 0.0
    schedule: Literal["one-cycle", "step"] = "one-cycle"
    decay: Probability = 0.9
    decay_every: Count = 25
    min_learning_rate: Amount = 0.0


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/recipes.md explains each key."""

    model: str = "compact"
    model_options: dict[str, Any] = field(default_factory=dict)
    pretrained: bool = False
    method: str = "auto"
    max_dilation: Count = 4

    grid: str = "equirect:64"
    channels: str = "depth"
    up: Literal["x", "y", "z"] | None = None
    standardise: bool = True
    train_rotations: Rotations = "none"
    test_rotations: Rotations = "none"
    augment: Augmentation = Augmentation()

    epochs: Count = 30
    patience: Count | None = None
    batch_size: Annotated[int, Meta(ge=2)] = 32
    balance: Probability = 0.0
    label_smoothing: Probability = 0.0
    optimiser: Optimiser = Optimiser()
    validation_fraction: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    select_by: Literal["accuracy", "loss"] = "accuracy"
    precision: Literal["auto", "float32", "bf16"] = "auto"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    parts: tuple["Recipe", ...] = ()

    def __post_init__(self) -> None:
        grid = parse_grid(self.grid)
        method_for(self.method, grid)
        if self.channels != DIGIT:
            Projection.of(grid, self.channels)
        if self.augment.blur.probability and not isinstance(grid, Equirect):
            raise InputError("blur needs an equirect grid; set augment.blur.probability = 0")
        if (self.model == OVERALL) != bool(self.parts):
            raise InputError(f"the model {OVERALL} and [[parts]] go together, as in the recipe stm-overall")
        if any(part.parts for part in self.parts):
            raise InputError("a part cannot have parts of its own")

    @property
    def input_shape(self) -> tuple[int, ...]:
        grid = parse_grid(self.grid)
        return (1, *grid.shape) if self.channels == DIGIT else Projection.of(grid, self.channels).shape
