import healpy
import numpy as np
import pytest
import torch
from references import CUBE_FACES, CUBE_VERTICES, first_hits, normalised
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import spherize as sz
from spherize.meshes import channels as drawing
from spherize.meshes.alignment import on_walls
from spherize.meshes.duplicate_faces import without_duplicate_faces

GRIDS = [sz.Equirect(24), sz.Equirect(9, 13), sz.Equirect(1), sz.Healpix(0), sz.Healpix(3)]
EVERYTHING = "depth,rays,shading"


def soup(seed):
    """Triangles of every size, which hold poles, cross the seam and hide each other."""
    random = np.random.default_rng(seed)
    count = int(random.choice([3, 12, 60]))
    corners = random.normal(size=(count, 1, 3)) + random.normal(size=(count, 3, 3)) * random.lognormal(
        -0.5, 1, (count, 1, 1)
    )
    return sz.Mesh(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))


def slow_depth(mesh, p):
    return np.maximum(2 - first_hits(normalised(mesh, 1), 2 * p, -p)[0], 0)[None]


def slow_rays(mesh, p):
    triangles = normalised(mesh, 0.99)
    points, channels = triangles.reshape(-1, 3), []
    for surface in (triangles, points[ConvexHull(points).simplices]):
        length, normals = first_hits(surface, p, -p)
        cosine = np.abs((normals * p).sum(1))
        channels += [
            *np.where(
                np.isfinite(length),
                [length, cosine, np.sqrt(1 - np.minimum(cosine, 1) ** 2)],
                [[1], [0], [0]],
            )
        ]
    return np.array(channels)


def slow_shading(mesh, p):
    triangles = normalised(mesh, 0.99)
    length = first_hits(triangles, p, -p)[0]
    hit = np.isfinite(length)
    p, grey = p[hit], np.zeros((1, len(hit)))
    theta, phi = healpy.vec2ang(p)
    cameras = 3 * np.array(healpy.pix2vec(1, healpy.ang2pix(1, theta, phi + 1e-9))).T
    sights = p * (1 - length[hit, None]) - cameras
    reach, normals = first_hits(triangles, cameras, sights)
    toward = 3 * np.concatenate([np.eye(3), -np.eye(3)])[:, None] - (cameras + reach[:, None] * sights)
    grey[0, hit] = (np.abs((toward * normals).sum(2)) / np.linalg.norm(toward, axis=2)).mean(0)
    return grey


def slow_box(mesh, p):
    triangles = normalised(mesh, 1)
    normals = np.cross(*np.diff(triangles, axis=1).swapaxes(0, 1))
    areas = np.linalg.norm(normals, axis=1)
    angle = np.angle(areas @ (normals @ [1, 1j, 0] / areas) ** 4) / 4
    triangles = triangles @ Rotation.from_euler("z", angle).as_matrix()
    centred = triangles - (triangles.min((0, 1)) + triangles.max((0, 1))) / 2
    centred /= np.linalg.norm(centred, axis=2).max()
    depths = [np.maximum(2 - first_hits(own, 2 * p, -p)[0], 0) for own in (triangles, centred)]
    inside, starts = 0.98 * centred / np.abs(centred).max(), p / np.abs(p).max(1, keepdims=True)
    outward = np.sign(p) * np.eye(3)[np.abs(p).argmax(1)]
    front, back = (
        first_hits(inside, starts, -outward)[0],
        first_hits(inside, starts - 2 * outward, outward)[0],
    )
    return np.array([*depths, *np.where(np.isfinite(front), [2.5 - front, 2 - front - back], 0)])


SLOW = {"depth": slow_depth, "rays": slow_rays, "shading": slow_shading, "box": slow_box}


def errors(mesh, grid, channels):
    x = sz.project(mesh, grid, channels)
    assert x.dtype == torch.float32
    assert x.shape[1:] == grid.shape
    return np.abs(x.flatten(1).numpy() - SLOW[channels](mesh, grid.unit_vectors().reshape(-1, 3))).max(0)


@pytest.mark.filterwarnings("ignore:.*blank")
@pytest.mark.parametrize("channels", SLOW)
@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("seed", range(8))
def test_equals_every_ray_against_every_triangle(seed, grid, channels):
    assert errors(soup(seed), grid, channels).max() < 1e-5


@pytest.mark.parametrize("channels", SLOW)
@pytest.mark.parametrize("name", ["stool_0002.off", "bathtub_0002.off", "teapot.stl"])
def test_real_meshes(real_data, name, channels):
    mesh = sz.read_mesh(real_data / "meshes" / name)
    assert np.mean(errors(mesh, sz.Equirect(32), channels) < 1e-4) > 0.999


@pytest.mark.parametrize(
    "grid", [sz.Equirect(256), sz.Equirect(45, 36), sz.Equirect(3, 2), sz.Healpix(5)], ids=str
)
def test_edges_through_poles_and_pixel_centres_leak_nothing(grid):
    p = grid.unit_vectors()
    cube = sz.project(sz.Mesh(CUBE_VERTICES, CUBE_FACES), grid)[0]
    np.testing.assert_allclose(cube, 1 / np.abs(p).max(-1) / np.sqrt(3), atol=1e-6)
    tips = np.concatenate([np.eye(3), -np.eye(3)])
    octahedron = sz.project(sz.Mesh(tips, ConvexHull(tips).simplices), grid)[0]
    np.testing.assert_allclose(octahedron, 1 / np.abs(p).sum(-1), atol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e9, 0), (1, 1e6)])
def test_place_and_size_do_not_matter(scale, offset):
    mesh, grid = soup(1), sz.Healpix(3)
    moved = sz.Mesh(mesh.vertices * scale + offset, mesh.faces)
    torch.testing.assert_close(sz.project(moved, grid, EVERYTHING), sz.project(mesh, grid, EVERYTHING))


def test_winding_loose_vertices_and_faces_without_area_do_not_matter():
    mesh, grid = soup(2), sz.Equirect(16)
    n, faces = len(mesh.vertices), mesh.faces.copy()
    faces[::2] = faces[::2, ::-1]
    far = np.array([[1e5, 0, 0], [0.1, 0.2, 0.3], [100.1, 200.2, 300.3], [300.3, 600.6, 900.9]])
    untidy = sz.Mesh(np.concatenate([mesh.vertices, far]), [*faces, [0, 0, n], [n + 1, n + 2, n + 3]])
    torch.testing.assert_close(sz.project(untidy, grid, EVERYTHING), sz.project(mesh, grid, EVERYTHING))


@pytest.mark.parametrize("channels", SLOW)
def test_a_flat_mesh_gives_finite_values_and_a_warning(channels):
    with pytest.warns(sz.InputWarning, match="flat"):
        x = sz.project(sz.Mesh(CUBE_VERTICES, CUBE_FACES[:2]), sz.Healpix(2), channels)
    assert x.isfinite().all()


def test_a_ray_meets_a_face_that_holds_the_centre():
    walls = sz.Mesh(
        np.concatenate([CUBE_VERTICES, CUBE_VERTICES * [0, 1, 1]]), [*CUBE_FACES[:4], *CUBE_FACES[:2] + 8]
    )
    assert errors(walls, sz.Equirect(15, 34), "rays").max() < 1e-5


def test_channels_combine_in_the_order_given():
    mesh, grid = soup(3), sz.Healpix(2)
    expected = torch.cat([sz.project(mesh, grid, "shading"), sz.project(mesh, grid, "depth")])
    for channels in ("shading,depth", "shading+depth", ["shading", "depth"]):
        assert torch.equal(sz.project(mesh, grid, channels), expected)


def test_bad_arguments_are_explained():
    cube, grid = sz.Mesh(CUBE_VERTICES.copy(), CUBE_FACES.copy()), sz.Equirect(4)
    for message, call in {
        "unknown channels": lambda: sz.project(cube, grid, "colour"),
        "expected a grid": lambda: sz.project(cube, 64),
        "got ndarray": lambda: sz.project(CUBE_VERTICES, grid),
        "zero area": lambda: sz.project(sz.Mesh(CUBE_VERTICES, [[0, 0, 1]]), grid),
        r"\(8, 3\) and int64 \(1, 4\)": lambda: sz.Mesh(CUBE_VERTICES, [[0, 1, 2, 3]]),
        "outside the 8": lambda: sz.Mesh(CUBE_VERTICES, [[0, 1, 8]]),
    }.items():
        with pytest.raises(sz.InputError, match=message):
            call()
    cube.faces[0, 0] = 99
    with pytest.raises(IndexError):
        sz.project(cube, grid)


@pytest.mark.parametrize("grid", [sz.Equirect(24), sz.Healpix(3)], ids=str)
def test_the_back_of_each_face_is_drawn_once(grid):
    front = soup(1)
    both = sz.Mesh(
        np.tile(front.vertices, (2, 1)), [*front.faces, *front.faces[:, ::-1] + len(front.vertices)]
    )
    assert (
        len(front.faces) <= len(without_duplicate_faces(both.vertices, both.faces)) < 1.4 * len(front.faces)
    )
    torch.testing.assert_close(sz.project(both, grid, EVERYTHING)[0], sz.project(front, grid)[0])


def test_mirrored_and_scaled_faces_are_no_twins():
    corners = np.random.default_rng(0).normal(size=(2000, 3, 3))
    factors = np.array([[1, 1, 1], [1, 1, -1], [-1, 1, 1], [-1, -1, -1], [2, 2, 2]])
    vertices = (corners * factors[:, None, None]).reshape(-1, 3)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    assert len(without_duplicate_faces(vertices, faces)) == len(faces)


def test_a_grid_that_memory_cannot_hold_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr("spherize.memory.available", lambda: 2**27)
    with pytest.raises(sz.InputError, match=r"healpix:9 needs 414 MiB.*coarser grid"):
        sz.project(sz.Mesh(CUBE_VERTICES, CUBE_FACES), sz.Healpix(9), "rays")


@pytest.mark.parametrize(("settle", "casts"), [(on_walls, 2), (lambda mesh: mesh, 3)])
def test_depth_and_box_share_a_cast_only_where_the_walls_are_on_the_axes(monkeypatch, settle, casts):
    turned = sz.Mesh(CUBE_VERTICES * [1, 2, 3], CUBE_FACES).transformed(
        [[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]]
    )
    mesh, grid, farthest, calls = settle(turned), sz.Equirect(16), drawing._farthest, []
    expected = torch.cat([sz.project(mesh, grid, kind) for kind in ("depth", "box")])
    monkeypatch.setattr(drawing, "_farthest", lambda *args: calls.append(1) or farthest(*args))
    assert torch.equal(sz.project(mesh, grid, "depth,box"), expected)
    assert len(calls) == casts
