import pytest
import torch

import spherize as sz
from spherize.inference.building import build_model
from spherize.recipes.files import BUILT_IN
from spherize.recipes.tables import parse_settings
from spherize.training.history import best_epoch
from spherize.training.loop import learning_rate_factor


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_recipe_builds_its_network(name):
    is_dense = name.endswith(("masks", "targets", "demo", "2d3ds"))
    defaults = {"channels": "rgb"} if name.startswith(("photo", "rooms")) else {}
    recipe = sz.Recipe.load(name, **defaults, task="segmentation" if is_dense else "classification")
    assert sz.Recipe(**recipe.to_dict()) == recipe
    model = build_model(recipe, list("abc"), fresh=False).eval()
    with torch.no_grad():
        assert model(torch.zeros(1, *recipe.input_shape)).shape == (1, 3, *model.grid.shape * is_dense)


def test_swhdc_paper_is_section_iv_a():
    recipe = sz.Recipe.load("swhdc-paper")
    assert (recipe.input_shape, recipe.validation_fraction) == ((1, 256, 512), 0.2)
    assert (recipe.epochs, recipe.patience, recipe.optimiser.name, recipe.pretrained) == (
        200,
        25,
        "adam",
        False,
    )
    rates = [
        1e-4 * learning_rate_factor(recipe.optimiser, 10 * epoch, 10, 200)
        for epoch in (0, 24, 25, 50, 9999)
    ]
    assert rates == pytest.approx([1e-4, 1e-4, 9e-5, 8.1e-5, 1e-7])
    augment = recipe.augment
    assert {step.probability for step in (augment.turn, augment.blur, augment.noise)} == {0.15}
    assert augment.mirror.probability == augment.stretch.probability == 0
    assert (augment.turn.x, augment.turn.y, augment.turn.z) == ((0, 15), (0, 15), (0, 45))
    assert (augment.blur.sigma, augment.noise.mean, augment.noise.sigma) == (
        (0.1, 2),
        (0, 0.001),
        (0, 0.03),
    )


def test_a_file_extends_another_and_options_come_last(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "swhdc-paper"\nepochs = 7\n[optimiser]\ndecay = 0.5\n')
    (tmp_path / "mine.toml").write_bytes('\ufeffextends = "base.toml"  # é\r\nseed = 3\r\n'.encode())
    recipe = sz.Recipe.load(
        tmp_path / "mine.toml", **parse_settings(["seed=4", "augment.blur.probability=0"])
    )
    assert (recipe.epochs, recipe.seed, recipe.optimiser.decay, recipe.optimiser.name) == (
        7,
        4,
        0.5,
        "adam",
    )
    assert (recipe.augment.blur.probability, recipe.augment.noise.probability) == (0, 0.15)


def test_the_grid_and_the_method_follow_each_other():
    assert sz.Recipe.load("meshes", method="healpix").grid == "healpix:5"
    assert sz.Recipe.load("stm-mnist", method="planar").grid == "equirect:32"
    assert (
        sz.Recipe.load(
            "swhdc-paper", **parse_settings(["grid=healpix:3", "augment.blur.probability=0"])
        ).method
        == "auto"
    )
    with pytest.raises(sz.InputError, match="does not run on"):
        sz.Recipe.load("meshes", method="swhdc", grid="healpix:3")


def test_another_model_drops_the_first_ones_options():
    assert sz.Recipe.load("stm-shading", model="resnet18").model_options == {}


def test_parts_share_the_grid_the_split_and_the_options():
    recipe = sz.Recipe.load(
        "stm-overall", **parse_settings(["grid=healpix:2", "seed=5", "epochs=2", "model_options.width=8"])
    )
    assert recipe.channels == "rays,shading"
    for part in recipe.parts:
        assert (part.grid, part.seed, part.epochs) == ("healpix:2", 5, 2)
        assert part.model_options == {"batch_norm": True, "width": 8}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "unknown key `epoch`; did you mean `epochs`"),
        ("[augment.turn]\nchance = 1", "unknown key `chance` at `augment.turn`"),
        ("[optimiser]\nepochs = 3", "`epochs` does not belong at `optimiser`"),
        ('epochs = "3"', "Expected `int`, got `str` at `epochs`"),
        ("# nothing", "is empty"),
        ("epochs = 0", ">= 1"),
        ("label_smoothing = nan", "label_smoothing"),
        ("epochs: 3", "not valid TOML.*line 1"),
        ('grid = "sphere"', "unknown grid"),
        ('channels = "colour"', "unknown channels"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "nothing"', "built-in recipes are .*meshes"),
    ],
)
def test_mistakes_name_the_file_and_the_key(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(sz.InputError, match=rf"mine\.toml.*{message}"):
        sz.Recipe.load(tmp_path / "mine.toml")


def test_the_best_epoch_is_chosen_on_validation_alone():
    scores = enumerate([(0.2, 0.8), (0.4, 0.9), (0.3, 0.9), (0.5, 0.7)], 1)
    history = [{"number": n, "val_loss": loss, "val_accuracy": accuracy} for n, (loss, accuracy) in scores]
    assert (best_epoch(history, "accuracy"), best_epoch(history, "loss")) == (3, 1)


def test_a_recipe_that_is_built_is_checked_as_a_file_is():
    recipe = sz.Recipe(grid=sz.Healpix(2), missing=[1], augment={"turn": {"probability": 1, "z": (0, 9)}})
    assert (recipe.grid, recipe.missing, recipe.augment.turn.z) == ("healpix:2", (1.0,), (0, 9))
    changed = recipe.replace(augment={"turn": {"probability": 0.5}})
    assert (changed.grid, changed.augment.turn.z, recipe.augment.turn.probability) == (
        "healpix:2",
        (0, 9),
        1,
    )
    with pytest.raises(sz.InputError, match=">= 1 at `epochs`"):
        sz.Recipe(epochs=0)
    with pytest.raises(sz.InputError, match="`learning_rat` at `optimiser`; did you mean `learning_rate`"):
        sz.Recipe(optimiser={"learning_rat": 1})


def test_every_listed_recipe_loads_without_data():
    assert len([sz.Recipe.load(name) for name in sz.list_recipes()]) == len(BUILT_IN)
