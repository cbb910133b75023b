"""Draw overview.png, the README's picture, from one of the demo's meshes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection
from trimesh.remesh import subdivide_to_size

import spherize as sz
from spherize.demo.furniture import write_furniture
from spherize.plots.maps import COLOURS, unrolled

with TemporaryDirectory() as folder:
    write_furniture(Path(folder), {"train": 1}, seed=8)
    mesh = sz.read_mesh(next(Path(folder).glob("chair/train/*")))

figure = Figure(figsize=(11, 2.5), layout="constrained")
places = figure.add_gridspec(1, 3, width_ratios=[1.1, 2, 2])
solid = figure.add_subplot(places[0], projection="3d", title="a mesh")
# Matplotlib sorts whole triangles by depth, which is right only for small ones.
vertices, faces = subdivide_to_size(mesh.vertices, mesh.faces, 0.03)
triangles = vertices[faces]
triangles = triangles[np.cross(*np.diff(triangles, axis=1).swapaxes(0, 1)).any(axis=1)]
solid.add_collection3d(
    Poly3DCollection(triangles, facecolors=colormaps[COLOURS](0.75), shade=True, antialiased=False)
)
solid.set_box_aspect(np.ptp(mesh.vertices, axis=0), zoom=1.0)
solid.view_init(25, np.degrees(np.arctan2(*mesh.vertices.mean(0)[1::-1])) + 145)
solid.set_axis_off()

for place, grid, channels, index, title in (
    (places[1], sz.Equirect(256), "depth", 0, "its depth on Equirect(256)"),
    (places[2], sz.Healpix(5), "rays", 1, "its faces' slant on Healpix(5)"),
):
    axes = figure.add_subplot(place, title=title)
    axes.imshow(
        unrolled(sz.Map(sz.project(mesh, grid, channels).numpy(), grid), 384).values[index], COLOURS
    )
    axes.set_axis_off()
figure.savefig(Path(__file__).with_name("pictures") / "overview.png", dpi=110)
