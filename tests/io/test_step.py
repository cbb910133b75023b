import numpy as np
import pytest
import torch
from references import CUBE_FACES, CUBE_VERTICES, step_file

import spherize as sz

BLOCK = sz.Mesh(CUBE_VERTICES * [30, 20, 5] + [1, 2, 3], CUBE_FACES)


@pytest.mark.parametrize(
    "text",
    [
        step_file(BLOCK),
        step_file(BLOCK.transformed(np.eye(3) / 1000), prefix="$"),
        "\ufeff" + step_file(BLOCK).replace("\n", "\r\n"),
    ],
    ids=["millimetres", "metres", "windows"],
)
def test_a_part_is_read_in_millimetres_with_z_up(tmp_path, text, capfd):
    (tmp_path / "é.STP").write_bytes(text.encode())
    mesh = sz.read_mesh(tmp_path / "é.STP")
    np.testing.assert_allclose(mesh.vertices.max(axis=0), [31, 22, 8], rtol=1e-5)
    torch.testing.assert_close(*(sz.project(m, sz.Equirect(16), "depth,size") for m in (mesh, BLOCK)))
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("END-ISO-10303-21;", "", "does not run from"),
        ("FACETED_BREP(", "FACETED_BREP((", "damaged"),
        ("=POLY_LOOP('',(#", "=POLY_LOOP('',(#99", "damaged"),
        (
            "DATA;",
            "DATA;#9001=DOCUMENT_FILE('a');#9002=APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT();",
            "other files",
        ),
    ],
)
def test_a_broken_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "a.step").write_text(step_file(BLOCK).replace(old, new, 1))
    with pytest.raises(sz.InputError, match=f"a.step: .*{cause}"):
        sz.read_mesh(tmp_path / "a.step")
