"""How like the equator's features a pretrained network's stay as the same view moves toward a pole.

    python examples/latitude.py PANORAMA... --out latitude.png

The panorama is turned so that the view at its middle lies at each latitude. The features of the pixels that
the view covers are averaged by area, and compared with those at the equator by their cosine.
"""

import argparse

import numpy as np
import timm
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from scipy.spatial.transform import Rotation

import spherize as sz

LATITUDES = (0, 15, 30, 45, 60, 75, 90)
METHODS = ("planar", "wrap", "swhdc", "tangent", "healpix")
VIEW_RADIUS = np.radians(15)
MIDDLE = torch.tensor([-1.0, 0.0, 0.0])


def view_at(panorama, grid, latitude):
    """The view alone, on a plain background; and the direction of its middle."""
    turn = torch.tensor(Rotation.from_euler("y", latitude, degrees=True).as_matrix(), dtype=torch.float32)
    maps = sz.resample(panorama, sz.Equirect(*panorama.shape[1:]), grid, rotation=turn)
    ahead, across, up = (grid.directions() @ turn).unbind(-1)
    inside = torch.maximum(across.abs(), up.abs()) < -ahead * np.tan(VIEW_RADIUS)
    return maps * inside, turn @ MIDDLE


def view_features(network, maps, middle):
    """The mean feature over the view, less the mean that the bare background gives there."""
    with torch.no_grad():
        features, background = network(torch.stack([maps, 0 * maps]))[0]
    shape = features.shape[1:]
    grid = sz.Equirect(*shape) if len(shape) == 2 else sz.Healpix.of_length(*shape)
    weights = grid.areas() * (grid.directions() @ middle > np.cos(VIEW_RADIUS))
    return ((features - background) * weights).flatten(1).sum(1)


def similarities(model, method, panoramas, height):
    network = model if method == "planar" else sz.convert(model, method)
    # The level whose pixels are nearest in size to those on the equirect grid's equator.
    grid = sz.Healpix(round(np.log2(height / 3.07))) if method == "healpix" else sz.Equirect(height)
    rows = []
    for panorama in panoramas:
        features = torch.stack([view_features(network, *view_at(panorama, grid, at)) for at in LATITUDES])
        rows.append(F.cosine_similarity(features, features[:1]))
    return torch.stack(rows).mean(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", nargs="+")
    parser.add_argument("--out", default="latitude.png")
    parser.add_argument("--height", type=int, default=384)
    parser.add_argument("--untrained", action="store_true", help="download no weights")
    args = parser.parse_args()

    model = timm.create_model("resnet18", not args.untrained, features_only=True, out_indices=[3]).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    panoramas = [
        (torch.from_numpy(sz.read_map(path, kind="photo").values) - mean) / std for path in args.panoramas
    ]

    axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
    print("latitude", *LATITUDES, sep="\t")
    for method in METHODS:
        cosines = similarities(model, method, panoramas, args.height)
        print(method, *(f"{cosine:.3f}" for cosine in cosines), sep="\t")
        axes.plot(LATITUDES, cosines, marker="o", label=method)
    axes.set(xlabel="latitude of the view (degrees)", ylabel="cosine with the equator's features")
    axes.set_xticks(LATITUDES)
    axes.legend(frameon=False)
    axes.figure.savefig(args.out, dpi=110)


if __name__ == "__main__":
    main()
