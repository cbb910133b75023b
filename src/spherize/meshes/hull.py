"""The convex hull of a mesh."""

import numpy as np

from spherize.grids.grid import Floats, Integers


def convex_hull(vertices: Floats, faces: Integers) -> Integers:
    """The hull's triangles, over the same vertices. A flat mesh has none, so its own faces stand in."""
    from scipy.spatial import ConvexHull, QhullError

    # Normalising puts unreferenced vertices at the centroid, which lies within the hull.
    try:
        return ConvexHull(vertices).simplices.astype(np.int64)
    except QhullError:
        return faces
