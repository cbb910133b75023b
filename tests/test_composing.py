"""Whatever one public function returns, the next takes."""

from io import BytesIO

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

import spherize as sz
from spherize.io.limits import check_limits

GRID, SKY = sz.Equirect(16), sz.Healpix(2)
PHOTO = (GRID.directions().permute(2, 0, 1) + 1) / 2
MASK = (GRID.directions()[..., 2] > 0).long() + (GRID.directions()[..., 0] > 0)
BLOCK = trimesh.creation.box((1, 2, 3))
QUARTER = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


def as_bytes(photo):
    return (255 * photo).round().permute(1, 2, 0).numpy().astype(np.uint8)


def test_resample_takes_a_map_and_gives_one():
    photo, expected = sz.Map(PHOTO, GRID, "photo"), sz.resample(PHOTO, GRID, SKY, QUARTER)
    for moved in (
        sz.resample(photo, SKY, rotation=QUARTER),
        sz.resample(photo, target="healpix:2", rotation=QUARTER),
        sz.resample(photo, GRID, SKY, QUARTER),
        sz.resample({"map": photo}, SKY, rotation=QUARTER),
        sz.resample([{"map": photo}], SKY, rotation=QUARTER),
    ):
        assert (moved.grid, moved.kind) == (SKY, "photo")
        assert torch.equal(torch.as_tensor(moved), expected)
    np.testing.assert_allclose(sz.resample(photo, rotation=QUARTER), PHOTO.roll(8, -1), atol=1e-6)
    with pytest.raises(sz.InputError, match="lies on equirect:16"):
        sz.resample(photo, SKY, GRID)
    with pytest.raises(sz.InputError, match=r"resample\(values, source, target\)"):
        sz.resample(PHOTO, SKY)


def test_what_a_view_of_labels_does_not_cover_is_ignored():
    view = sz.Map(torch.ones(8, 8, dtype=torch.uint8), sz.Perspective(8, 8), "labels")
    assert np.unique(sz.resample(view, GRID)).tolist() == [1, 255]
    assert np.unique(sz.resample(view, GRID, fill=0)).tolist() == [0, 1]


def test_a_map_is_an_array_and_a_tensor():
    flipped = PHOTO.numpy()[:, ::-1]
    for values in (PHOTO.numpy(), flipped, np.broadcast_to(flipped[:1], flipped.shape)):
        map = sz.Map(values, GRID)
        assert np.shares_memory(np.asarray(map), values)
        assert not np.shares_memory(np.array(map), values)
        np.testing.assert_array_equal(torch.as_tensor(map, dtype=torch.float64), values)
    sky = sz.resample(map, SKY)
    np.testing.assert_array_equal(SKY.to_ring(sky), SKY.to_ring(sky.values))
    with pytest.raises(sz.InputError, match="already"):
        SKY.to_nested(sky)


def test_a_photo_of_bytes_runs_from_0_to_1():
    photo = sz.Map(as_bytes(PHOTO).transpose(2, 0, 1), GRID, "photo")
    np.testing.assert_allclose(photo, PHOTO, atol=0.51 / 255)


@pytest.mark.parametrize(
    "photo",
    [
        PHOTO,
        PHOTO[None].clone().requires_grad_(),
        PHOTO.double().numpy().transpose(1, 2, 0),
        as_bytes(PHOTO),
        torch.from_numpy(as_bytes(PHOTO)).permute(2, 0, 1),
    ],
)
def test_a_computed_photo_is_saved_in_one_call(tmp_path, photo):
    for name, tolerance in (("a.png", 0.2), ("a.webp", 0.2), ("a.jpg", 6)):
        sz.write_map(tmp_path / name, photo)
        assert np.abs(pixels(tmp_path / name) - as_bytes(PHOTO)).mean() < tolerance


def test_views_cubes_and_greys_need_no_grid_in_an_image(tmp_path):
    view = sz.resample(PHOTO, GRID, sz.Perspective(30, 48))
    sz.write_map(tmp_path / "view.png", view[None])
    np.testing.assert_array_equal(pixels(tmp_path / "view.png"), as_bytes(view))
    for grey in (view[:1], view[0]):
        sz.write_map(tmp_path / "grey.png", grey)
        np.testing.assert_array_equal(pixels(tmp_path / "grey.png"), as_bytes(view)[..., 0])
    cube = sz.resample(PHOTO, GRID, sz.Cubemap(8))
    sz.write_map(tmp_path / "cube.png", cube)
    back = sz.read_map(tmp_path / "cube.png", kind="photo", source="cubemap:8")
    np.testing.assert_allclose(back, cube, atol=0.51 / 255)


@pytest.mark.parametrize(
    ("name", "grid", "given"),
    [
        ("a.npy", GRID, None),
        ("a.tiff", GRID, None),
        ("a.npy", SKY, None),
        ("a.fits", SKY, None),
        ("a.npy", sz.Cubemap(4), None),
        ("a.npy", sz.Equirect(17, poles=True), None),
        ("a.npy", sz.Perspective(6, 8, 60), "perspective:6x8,fov=60"),
    ],
)
def test_a_tensor_comes_back_as_it_was_written(tmp_path, name, grid, given):
    values = torch.rand(3, *grid.shape)
    sz.write_map(tmp_path / name, values, given)
    back = sz.read_map(tmp_path / name)
    assert back.grid == grid
    assert torch.equal(torch.as_tensor(back), values)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.npy"])
@pytest.mark.parametrize("mask", [MASK, MASK > 0, MASK[None].to(torch.uint8)])
def test_a_mask_is_written_exactly(tmp_path, name, mask):
    sz.write_map(tmp_path / name, mask)
    back = sz.read_map(tmp_path / name)
    assert back.kind == "labels"
    np.testing.assert_array_equal(back, mask.reshape(1, 16, 32))


def test_counts_keep_the_value_that_labels_ignore(tmp_path):
    sz.write_map(tmp_path / "a.fits", counts := torch.arange(192) + 100)
    np.testing.assert_array_equal(sz.read_map(tmp_path / "a.fits"), counts[None])


@pytest.mark.parametrize(
    ("name", "item", "cause"),
    [
        ("a.jpg", 255 * PHOTO, "a photo runs from 0 to 1"),
        ("a.png", PHOTO[0] - 0.2, "cannot keep"),
        ("a.jpg", MASK, "JPEG would change"),
        ("a.jpg", sz.Map(PHOTO, GRID), "kind="),
        ("a.png", torch.rand(3, 192), "HEALPix"),
        ("a.png", torch.stack([PHOTO, PHOTO]), "batch"),
        ("a.npy", torch.rand(3, 30, 40), "grid="),
        ("a.fits", np.zeros(192), "NESTED or RING"),
        ("a.npy", "text", "got str"),
    ],
)
def test_what_is_ambiguous_or_would_be_lost_is_refused(tmp_path, name, item, cause):
    with pytest.raises(sz.InputError, match=cause):
        sz.write_map(tmp_path / name, item)
    assert list(tmp_path.iterdir()) == []


def test_project_takes_trimeshs_meshes_and_paths(tmp_path):
    expected = sz.project(sz.Mesh(BLOCK.vertices, BLOCK.faces), GRID)
    BLOCK.export(tmp_path / "a.stl")
    for mesh in (BLOCK, tmp_path / "a.stl", str(tmp_path / "a.stl")):
        torch.testing.assert_close(sz.project(mesh, "equirect:16"), expected)
    torch.testing.assert_close(sz.project(trimesh.creation.box((1, 3, 2)), GRID, up="y"), expected)
    with pytest.raises(sz.InputError, match="got PointCloud"):
        sz.project(trimesh.PointCloud(BLOCK.vertices), GRID)
    with pytest.raises(sz.InputError, match="no faces"):
        sz.project(trimesh.Scene(), GRID)


def test_a_scenes_parts_lie_where_it_puts_them():
    scene = trimesh.Scene([trimesh.PointCloud(9 * BLOCK.vertices)])
    scene.add_geometry(BLOCK, geom_name="part")
    pose = trimesh.transformations.rotation_matrix(0.5, [1, 2, 3], [0, 2, 1])
    scene.graph.update("copy", geometry="part", matrix=pose)
    torch.testing.assert_close(sz.project(scene, GRID), sz.project(scene.to_mesh(), GRID))


def test_show_draws_what_the_others_return(tmp_path):
    drawn = sz.show(PHOTO).axes[0].images[0].get_array()
    np.testing.assert_allclose(drawn[..., :3], PHOTO.permute(1, 2, 0))
    depth = sz.project(BLOCK, GRID)
    for item in (depth, sz.Map(depth, GRID), BLOCK):
        figure = sz.show(item, grid=GRID)
        np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), depth[0])
    assert Image.open(BytesIO(figure._repr_png_())).size == (880, 440)
    (tmp_path / "a.png").touch()
    with pytest.raises(sz.InputError, match="overwrite=True"):
        sz.show(depth, tmp_path / "a.png")


def test_list_models_has_what_create_model_takes():
    own = sz.list_models(backbones=False)
    assert {"compact", "unet", "stm_overall"} <= set(own)
    assert sz.list_models()[: len(own)] == own
    assert sz.list_models("resnet1[08]") == ["resnet18"]


def test_every_file_past_a_limit_is_named_from_its_header(tmp_path):
    (tmp_path / "a.off").write_text("OFF\n8 4000000000 0\n")
    Image.new("1", (100_000, 1)).save(tmp_path / "b.png")
    np.save(tmp_path / "c.npy", np.zeros((2, 40_000), bool))
    sz.write_map(tmp_path / "good.fits", torch.zeros(192))
    nside = (tmp_path / "good.fits").read_bytes().replace(b"=" + b"4".rjust(21), b"=" + b"16384".rjust(21))
    (tmp_path / "d.fits").write_bytes(nside)
    np.save(tmp_path / "good.npy", np.zeros((2, sz.Healpix(6).size), bool))
    with pytest.raises(sz.InputError) as refusal:
        check_limits([*sorted(tmp_path.iterdir()), tmp_path, tmp_path / "gone.off"])
    lines = str(refusal.value).splitlines()
    assert [line.split(": ")[0] for line in lines] == [str(path) for path in sorted(tmp_path.glob("?.*"))]
    assert all("the limit is" in line for line in lines)
