"""`project` for whatever holds a mesh."""

from collections.abc import Sequence
from typing import Any

import torch

from spherize.grids import Grid, as_grid
from spherize.io.shapes.mesh_file import mesh_from
from spherize.meshes import Projection


def project(
    mesh: Any, grid: Grid | str, channels: str | Sequence[str] = "depth", *, up: str | None = None
) -> torch.Tensor:
    """Make a map of a mesh, by casting a ray for each pixel.

    The mesh is first centred on its surface's centroid and scaled into the unit ball, so its place, size
    and winding do not matter. The depth in a pixel's direction d is then the farthest hit,

        depth(d) = max {t : t·d lies on the mesh}

    and 0 where the ray misses.

    | kind | channels | holds |
    | --- | --- | --- |
    | `"depth"` | 1 | the depth |
    | `"rays"` | 6 | an inward ray's length, and the cos and sin of its angle, on the mesh and its hull |
    | `"shading"` | 1 | the grey that a camera outside sees |
    | `"box"` | 4 | with the walls turned onto the axes: two depths, and the sides' height and thickness |
    | `"size"` | 1 | the logarithm of the radius that was scaled away |

    Args:
        mesh: A `Mesh`, a `trimesh.Trimesh`, a `trimesh.Scene`, or the path of a mesh file.
        grid: An `Equirect` without poles or a `Healpix`, or its name, such as "healpix:5".
        channels: One kind of channel, or several in a list or with commas between them.
        up: The mesh's upward axis, "x", "y" or "z". By default it is y for a glTF file, and z otherwise.

    Returns:
        The float32 map (C, *grid.shape), with the kinds' channels in the order given.

    Examples:
        >>> import spherize as sz
        >>> corners = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
        >>> tetrahedron = sz.Mesh(corners, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
        >>> depth = sz.project(tetrahedron, sz.Equirect(64))
        >>> depth.shape, round(float(depth.min()), 3)
        (torch.Size([1, 64, 128]), 0.333)
    """
    return torch.from_numpy(Projection.of(as_grid(grid), channels)(mesh_from(mesh, up)))
