"""Networks by name."""

import inspect
from collections.abc import Callable
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any, NoReturn

from torch import nn

from spherize.conversion import METHODS, convert
from spherize.errors import InputError
from spherize.grids import Grid, Healpix, network_grid
from spherize.memory import exhausted_memory
from spherize.models.compact import Compact
from spherize.models.statistics import Statistics
from spherize.models.stm_classifiers import AntiRotation, LateFusion, Mnist, Vgg11
from spherize.models.stm_unet import UNet
from spherize.models.unet import EncoderUNet

# Each one's class, and the channels and classes that it has unless told otherwise.
_OWN: dict[str, tuple[Callable[..., nn.Module], int, int]] = {
    "compact": (Compact, 1, 10),
    "statistics": (Statistics, 1, 1),
    "stm_mnist": (Mnist, 1, 10),
    "stm_vgg11": (Vgg11, 6, 40),
    "stm_anti_rotation": (AntiRotation, 6, 40),
    "stm_unet": (UNet, 4, 13),
}
OVERALL, UNET = "stm_overall", "unet"
UNETS = (UNET, "stm_unet")
_OWN_NAMES = (*_OWN, OVERALL, UNET)


def create_model(
    name: str,
    method: str | bool | None = "auto",
    *,
    in_chans: int | None = None,
    num_classes: int | None = None,
    pretrained: bool | None = None,
    grid: Grid | str | None = None,
    max_dilation: int = 4,
    **options: Any,
) -> nn.Module:
    """Build one of spherize's networks or any timm backbone, and convert it to the sphere.

    Args:
        name: A name from `list_models`, such as "compact", "unet" or "resnet18".
        method: A method of `convert`; or "planar" or None, which leave the network as it is. "auto" is
            "healpix" on a HEALPix `grid`, and for an `stm_` network that is given no grid, and is otherwise
            "swhdc". True or False in this place is `pretrained`, as in timm.
        in_chans: The number of input channels. By default it is the network's own.
        num_classes: The number of classes or values to give. By default it is the network's own.
        pretrained: Whether to download and load timm's weights. By default the weights are random.
        grid: The grid of the maps, or its name. Only a network that flattens a map needs it.
        max_dilation: The widest horizontal dilation of "swhdc", as in `convert`.
        **options: Arguments of the network itself, such as `width`, or `encoder` for "unet".

    Returns:
        A module that takes maps (B, in_chans, *grid.shape). A classifier gives (B, num_classes), and a
        U-Net gives (B, num_classes, *grid.shape).

    Examples:
        >>> import torch
        >>> import spherize as sz
        >>> network = sz.create_model("compact", in_chans=1, num_classes=4, width=8)
        >>> network(torch.ones(2, 1, 16, 32)).shape
        torch.Size([2, 4])
    """
    if isinstance(method, bool):
        if pretrained not in (None, method):
            raise InputError(f"the second argument says pretrained={method}, and the keyword the opposite")
        pretrained = method
        method = "auto"
    pretrained = bool(pretrained)
    grid = network_grid(grid) if isinstance(grid, str) else grid
    if grid is None and method == "auto" and name.startswith("stm_"):
        method = "healpix"
    method = method_for("planar" if method is None else method, grid)
    if name == OVERALL:
        return _overall(
            method,
            in_chans,
            num_classes,
            pretrained=pretrained,
            grid=grid,
            max_dilation=max_dilation,
            **options,
        )
    if name in _OWN:
        if grid is None and method != "healpix" and "grid" in inspect.signature(_OWN[name][0]).parameters:
            raise InputError(
                f"{name} flattens a map, so with method {method!r} it needs grid=sz.Equirect(height)"
            )
        planar = _own(name, in_chans, num_classes, pretrained, grid, options)
    elif name == UNET:
        planar = _unet(in_chans or 3, num_classes or 2, pretrained, **options)
    else:
        sizes = {"in_chans": in_chans, "num_classes": num_classes}
        planar = _timm(
            name, pretrained, {key: size for key, size in sizes.items() if size is not None} | options
        )
    return _guarded(planar) if method == "planar" else convert(planar, method, max_dilation=max_dilation)


def list_models(pattern: str = "*", *, backbones: bool = True) -> list[str]:
    """The names that `create_model` takes.

    Args:
        pattern: Shell wildcards that a name must match, such as "resnet*".
        backbones: Whether to list timm's backbones too. Those that are not convolutional are listed,
            though they may have no spherical form.

    Returns:
        The names of spherize's own networks, and then those of timm's.

    Examples:
        >>> import spherize as sz
        >>> sz.list_models("*unet", backbones=False)
        ['stm_unet', 'unet']
    """
    names = sorted(_OWN_NAMES)
    if backbones:
        import timm

        names += timm.list_models()
    return [name for name in names if fnmatchcase(name, pattern)]


def is_network(name: str) -> bool:
    import timm

    return name in _OWN_NAMES or timm.is_model(name)


def method_for(method: str, grid: Grid | None) -> str:
    """`method`, checked against the grid, or the grid's own for "auto"."""
    if method == "auto":
        return "healpix" if isinstance(grid, Healpix) else "swhdc"
    if method != "planar" and method not in METHODS:
        raise InputError(f"unknown method {method!r}: choose from {', '.join(METHODS)}, planar")
    if grid is not None and (method == "healpix") != isinstance(grid, Healpix):
        fitting = "healpix:5" if method == "healpix" else "equirect:64"
        raise InputError(f"method {method!r} does not run on the grid {grid}; it needs one like {fitting}")
    return method


def _guarded(planar: nn.Module) -> nn.Module:
    """Still planar, with `convert`'s guard against oneDNN's wrong bfloat16 gradient of a dilated layer."""
    layers = (layer for layer in planar.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d))
    return convert(planar, exclude=[""]) if any(max(layer.dilation) > 1 for layer in layers) else planar


def _own(
    name: str,
    in_chans: int | None,
    num_classes: int | None,
    pretrained: bool,
    grid: Grid | None,
    options: dict[str, Any],
) -> nn.Module:
    build, usual_channels, usual_classes = _OWN[name]
    if grid is not None and "grid" in inspect.signature(build).parameters:
        options = options | {"grid": grid}
    try:
        model = build(in_chans or usual_channels, num_classes or usual_classes, **options)
    except (TypeError, ValueError, RuntimeError) as error:
        _refuse(name, options, error)
    if not pretrained:
        return model
    if not isinstance(model, Vgg11) or options.get("width", 64) != 64:
        raise InputError(
            f"{name} has no pretrained weights; timm's backbones do, and the VGG-11s at width 64"
        )
    imagenet = _timm(model.planar_name, True, {"in_chans": in_chans or usual_channels})
    model.features.load_state_dict(imagenet.get_submodule("features").state_dict())
    model.pretrained_cfg = imagenet.pretrained_cfg
    return model


def _unet(
    in_chans: int,
    num_classes: int,
    pretrained: bool,
    encoder: str = "resnet18",
    width: int = 24,
    **options: Any,
) -> nn.Module:
    if encoder in (*_OWN, OVERALL):
        raise InputError(f"{encoder} gives no maps; a U-Net's encoder is a timm backbone, such as resnet18")
    backbone: Any = _timm(encoder, pretrained, options | {"in_chans": in_chans, "features_only": True})
    return EncoderUNet(backbone, backbone.feature_info.channels(), in_chans, num_classes, width)


def _overall(
    method: str, in_chans: int | None, num_classes: int | None, pretrained: bool, **options: Any
) -> nn.Module:
    if in_chans not in (None, 7):
        raise InputError(f"{OVERALL} reads the 7 channels 'rays,shading', not {in_chans}")
    depth = create_model("stm_anti_rotation", method, in_chans=6, num_classes=num_classes, **options)
    shading = create_model(
        "stm_vgg11", method, in_chans=1, num_classes=num_classes, pretrained=pretrained, **options
    )
    return LateFusion([depth, shading], [list(range(6)), [6]], num_classes or _OWN["stm_vgg11"][2])


def _refuse(name: str, options: dict[str, Any], error: Exception) -> NoReturn:
    if exhausted_memory(error):
        raise error
    raise InputError(f"cannot build {name} with {options}: {error}") from error


def _timm(name: str, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    import timm  # here, since it doubles the start-up of commands that use our own networks

    if not timm.is_model(name):
        close = get_close_matches(name.lower().replace("-", "_"), list_models())
        guess = f"did you mean {' or '.join(close)}?" if close else "sz.list_models() has the names"
        raise InputError(f"unknown model {name!r}; {guess}")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (TypeError, RuntimeError, ValueError, AssertionError) as error:
        _refuse(name, options, error)
    except OSError as error:
        raise InputError(
            f"cannot download the weights of {name} from huggingface.co, which is out of reach or refuses "
            "them; try again with a connection, or train from scratch with "
            "--set pretrained=false --set distil=0"
        ) from error
