import re
import subprocess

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


def read(tmp_path, text):
    (tmp_path / "a.step").write_text(text)
    return sz.read_mesh(tmp_path / "a.step")


def area(mesh):
    a, b, c = mesh.vertices[mesh.faces.T]
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def with_entities(text, entities):
    return text.replace("ENDSEC;\nEND-ISO", f"{entities}\nENDSEC;\nEND-ISO")


def referring_to(name, assembly=False):
    text = step_file(BLOCK)
    part = re.search(r"(#\d+)=PRODUCT_DEFINITION\(", text)[1]
    entities = f"""#901=DOCUMENT_TYPE('');#902=DOCUMENT_FILE('D-1','',$,#901,'',$);
        #903=IDENTIFICATION_ROLE('external document',$);#904=EXTERNAL_SOURCE(IDENTIFIER(''));
        #905 = APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT('{name}',#903,#904,(#902));
        #906=APPLIED_DOCUMENT_REFERENCE(#902,'',({part}));"""
    usage = f"#907=NEXT_ASSEMBLY_USAGE_OCCURRENCE('','','',{part},{part},$);"
    return with_entities(text, entities + usage * assembly)


@pytest.mark.parametrize(
    "text",
    [
        referring_to("it''s; #1 drawing.pdf"),
        referring_to("source.CATPart"),
        with_entities(step_file(BLOCK), "/* DOCUMENT_FILE APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT */"),
        f"/* {'licence ' * 600}*/\n{step_file(BLOCK)}",
    ],
    ids=["pdf", "source", "comment", "licence"],
)
def test_a_part_may_refer_to_documents(tmp_path, text):
    assert area(read(tmp_path, text)) == pytest.approx(area(BLOCK))


@pytest.mark.parametrize(("name", "assembly"), [("bolt.STP", False), ("bolt.jt", True)])
def test_a_part_in_another_file_is_named(tmp_path, name, assembly):
    with pytest.raises(sz.InputError, match=f"other files, such as '{name}'"):
        read(tmp_path, referring_to(name, assembly))


def without_a_surface(text):
    """The first face lies on a cylinder of no radius."""
    return re.sub(r"=PLANE\(('',#\d+)\)", r"=CYLINDRICAL_SURFACE(\1,-1.)", text, count=1)


def as_sheet(text):
    text = re.sub(r"CLOSED_SHELL\((.*),#\d+\)\)", r"OPEN_SHELL(\1))", text)
    text = re.sub(r"FACETED_BREP\('',(#\d+)\)", r"SHELL_BASED_SURFACE_MODEL('',(\1))", text)
    return text.replace("FACETED_BREP_SHAPE", "MANIFOLD_SURFACE_SHAPE")


@pytest.mark.parametrize("text", [step_file(BLOCK), as_sheet(step_file(BLOCK))], ids=["solid", "sheet"])
def test_a_face_that_cannot_be_meshed_is_not_left_out(tmp_path, text):
    with pytest.raises(sz.InputError, match=r"a\.step: .*incomplete.*as STL"):
        read(tmp_path, without_a_surface(text))


def test_an_open_sheet_is_whole(tmp_path):
    sheet = sz.Mesh(BLOCK.vertices, BLOCK.faces[:-1])
    assert area(read(tmp_path, as_sheet(step_file(BLOCK)))) == pytest.approx(area(sheet))


@pytest.mark.parametrize("endless", [1, 2])
def test_meshing_that_never_ends_is_tried_more_coarsely_and_then_refused(tmp_path, monkeypatch, endless):
    run, limits = subprocess.run, []

    def stall(command, timeout=None, **options):
        limits.append(timeout)
        if len(limits) <= endless:
            raise subprocess.TimeoutExpired(command, timeout)
        return run(command, **options)

    monkeypatch.setattr(subprocess, "run", stall)
    if endless == 1:
        assert area(read(tmp_path, step_file(BLOCK))) == pytest.approx(area(BLOCK))
    else:
        with pytest.raises(sz.InputError, match=r"a\.step: .*did not finish .* in 15 s"):
            read(tmp_path, step_file(BLOCK))
    assert limits == [15, 15]
