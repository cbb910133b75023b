"""Counts, gaps, tables and shapes in FITS files and arrays."""

import gzip

import healpy
import numpy as np
import pytest
from astropy.io import fits

import spherize as sz

RANDOM = np.random.default_rng(0)
SKY = RANDOM.normal(size=(3, 192)).astype(np.float32)
SURVEY = RANDOM.poisson(4, 192) * (np.arange(192) < 30)


def table(*columns, **cards):
    part = fits.BinTableHDU.from_columns([fits.Column(*column[:2], array=column[2]) for column in columns])
    part.header.update(cards)
    return part


def sky(values, order="NESTED", **cards):
    ordered = healpy.reorder(values, n2r=True) if order == "RING" else values
    return table(("T", "E", ordered), ORDERING=order, **cards)


def write(path, *parts):
    fits.HDUList([fits.PrimaryHDU(), *parts]).writeto(path)
    return path


@pytest.mark.parametrize(
    "counts", [RANDOM.poisson(0.03, 192), RANDOM.poisson(0.4, 192), SURVEY, SURVEY + 250]
)
@pytest.mark.parametrize("dtype", ["i2", "i4", "i8"])
def test_counts_keep_their_mean(tmp_path, counts, dtype):
    np.save(tmp_path / "a.npy", counts.astype(dtype))
    healpy.write_map(tmp_path / "a.fits", counts, nest=True, dtype=np.dtype(dtype))
    for name, kind in (("a.npy", None), ("a.npy", "values"), ("a.fits", None)):
        coarse = sz.read_map(tmp_path / name, sz.Healpix(1), kind=kind, order="nested")
        np.testing.assert_allclose(coarse.values[0], counts.reshape(48, 4).mean(1), rtol=1e-6)


def test_a_mask_is_still_picked_and_its_gaps_are_marked(tmp_path):
    labels = np.repeat([0, 7, 3, 255], 48)
    np.save(tmp_path / "a.npy", labels)
    mask = sz.read_map(tmp_path / "a.npy", order="nested")
    assert mask.kind == "labels"
    sz.write_map(tmp_path / "a.fits", mask)
    np.testing.assert_array_equal(
        healpy.ma(healpy.read_map(tmp_path / "a.fits", nest=True)).mask, labels == 255
    )
    np.testing.assert_array_equal(sz.read_map(tmp_path / "a.fits").values[0], labels)


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
def test_unseen_is_missing_in_an_array(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.where(np.arange(192) % 5, 2, healpy.UNSEEN).astype(dtype))
    assert np.isnan(sz.read_map(tmp_path / "a.npy", order="ring").values).sum() == 39
    np.testing.assert_allclose(sz.read_map(tmp_path / "a.npy", sz.Healpix(1), order="nested").values, 2)


def test_a_stated_sentinel_holds_in_any_file(tmp_path):
    values = np.where(SURVEY, SURVEY, -999.0)
    np.save(tmp_path / "a.npy", values)
    for path in (tmp_path / "a.npy", write(tmp_path / "a.fits", sky(values))):
        found = sz.read_map(path, order="nested", missing=[-999])
        np.testing.assert_array_equal(found.values[0], np.where(SURVEY, SURVEY, np.nan))


def test_a_partial_sky_of_integers_is_written_with_its_gaps(tmp_path):
    counts = np.arange(250, 260)
    part = table(
        ("PIXEL", "K", counts - 250), ("N", "J", counts), ORDERING="RING", NSIDE=2, INDXSCHM="EXPLICIT"
    )
    sz.write_map(tmp_path / "b.fits", sz.read_map(write(tmp_path / "a.fits", part)))
    np.testing.assert_array_equal(healpy.ma(healpy.read_map(tmp_path / "b.fits")).compressed(), counts)


@pytest.mark.parametrize(("scale", "zero"), [(0.5, 10), (1, 32768), (1, -3)])
def test_tnull_is_compared_before_scaling(tmp_path, scale, zero):
    stored = np.arange(-20, 28)
    path = write(tmp_path / "a.fits", table(("N", "I", stored), ORDERING="NESTED"))
    for key, value in {"TSCAL1": scale, "TZERO1": zero, "TNULL1": 7}.items():
        fits.setval(path, key, value=value, ext=1)
    expected = np.where(stored == 7, np.nan, stored * scale + zero)
    np.testing.assert_array_equal(sz.read_map(path).values[0], expected)


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_every_table_that_is_a_map_is_read(tmp_path, name):
    bands = table(("BAND", "E", np.ones(5)), ("NOTE", "3A", ["a"] * 5))
    path = write(tmp_path / name, bands, sky(SKY[0]), sky(SKY[1], "RING"), bands.copy(), sky(SKY[2]))
    np.testing.assert_array_equal((found := sz.read_map(path)).values, SKY)
    sz.write_map(tmp_path / "b.fits", found)
    np.testing.assert_array_equal(healpy.read_map(tmp_path / "b.fits", None, nest=True), SKY)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (sky(SKY[1, :48]), "nside 2 and 4"),
        (sky(SKY[1], COORDSYS="C"), "coordinates C and G"),
        (table(("Q", "E", SKY[1])), "no ORDERING"),
    ],
)
def test_tables_that_are_not_one_map_are_refused(tmp_path, other, cause):
    with pytest.raises(sz.InputError, match=cause):
        sz.read_map(write(tmp_path / "a.fits", sky(SKY[0], COORDSYS="G"), other))


def test_a_gzipped_sky_past_the_limit_is_refused_from_its_header(tmp_path):
    """What follows the header cannot be inflated, so any attempt would give another message."""
    header = sky(SKY[0]).header
    header.update(NSIDE=2**14, NAXIS2=12 * 4**14)
    start = (fits.PrimaryHDU().header.tostring() + header.tostring()).encode()
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(start + bytes(2**20)) + b"not gzip")
    with pytest.raises(sz.InputError, match="the limit is 8192"):
        sz.read_map(tmp_path / "a.fits.gz")


def test_level_13_says_the_memory_that_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr("spherize.memory.available", lambda: 2**30)
    part = table(("PIXEL", "K", [5]), ("T", "E", [1]), ORDERING="RING", NSIDE=8192, INDXSCHM="EXPLICIT")
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, sz.Healpix(13).shape)
    for path in (write(tmp_path / "a.fits", part), tmp_path / "a.npy"):
        with pytest.raises(sz.InputError, match=r"a\.\w+: .*healpix:13 needs 7\.5 GiB of memory"):
            sz.read_map(path, order="ring")
    (tmp_path / "a.npy").unlink()


@pytest.mark.parametrize(
    ("shape", "options", "grid", "axis"),
    [
        ((192, 288, 3), {}, sz.Equirect(192, 288), 2),
        ((145, 192, 5), {}, sz.Equirect(145, 192, poles=True), 2),
        ((2, 145, 192), {}, sz.Equirect(145, 192, poles=True), 0),
        ((16, 32, 64), {}, sz.Equirect(32), 0),
        ((20, 30, 48), {"source": sz.Equirect(20, 30)}, sz.Equirect(20, 30), 2),
        ((12288, 3), {"order": "nested"}, sz.Healpix(5), 1),
        ((768, 12), {"order": "nested"}, sz.Healpix(3), 1),
        ((94, 192), {"order": "nested"}, sz.Healpix(2), 0),
        ((94, 192), {"source": sz.Equirect(94, 192)}, sz.Equirect(94, 192), None),
        ((192, 288), {}, sz.Equirect(192, 288), None),
    ],
)
def test_an_arrays_shape_gives_its_grid(tmp_path, shape, options, grid, axis):
    np.save(tmp_path / "a.npy", values := RANDOM.random(shape, np.float32))
    found = sz.read_map(tmp_path / "a.npy", **options)
    assert found.grid == grid
    np.testing.assert_array_equal(
        found.values, values[None] if axis is None else np.moveaxis(values, axis, 0)
    )


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((94, 192), "healpix:2.*--from equirect:94x192 .*--order"),
        ((145, 192), "healpix:2.*--from equirect:145x192,poles .*--order"),
        ((20, 30, 48), "--from equirect:30x48 or --from equirect:20x30"),
        ((12288, 3), "HEALPix.*--order"),
        ((360, 180), "latitude before longitude"),
        ((2, 3, 768), "neither HEALPix"),
    ],
)
def test_an_unclear_shape_is_refused(tmp_path, shape, cause):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.float32))
    with pytest.raises(sz.InputError, match=cause):
        sz.read_map(tmp_path / "a.npy")
