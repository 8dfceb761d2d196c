import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import facescale as fs
from facescale.pipelines.export import file_names
from tests.support import contents, named, stack_images


def test_an_exported_folder_reads_back_as_the_same_faces(job, tmp_path):
    fs.export(fs.ingest(job.photos, tmp_path / "stack"), tmp_path / "out")
    assert fs.open_faces(tmp_path / "out").equals(fs.open_faces(job.photos))
    np.testing.assert_array_equal(
        stack_images(fs.export(tmp_path / "out", tmp_path / "out.zarr")["path"]), job.training
    )


def test_no_id_leads_out_of_the_folder_or_onto_another_face(job, tmp_path):
    ids = ["../up", "/etc/root", "a.jpg", "a.png", "A", "a.png/b", "..", "c:\\d", "x" * 400, "con", "0-UNFINISHED"]
    fs.export(named(job.probes[: len(ids)], ids), tmp_path / "deep" / "out")
    files = [path for path in tmp_path.rglob("*.png") if path.is_file()]
    assert all(tmp_path / "deep" / "out" in path.parents for path in files)
    assert {np.asarray(Image.open(path)).tobytes() for path in files} == {face.tobytes() for face in job.probes[:11]}


@given(st.lists(st.text(st.sampled_from("aA./\\%~2 "), max_size=5) | st.just("a.png"), max_size=12))
def test_file_names_are_distinct_and_visible(ids):
    names = file_names(ids)
    assert len({name.lower() for name in names}) == len(ids)
    assert all(part and part[0] != "." for name in names for part in name.split("/"))


def test_overwriting_an_export_keeps_what_the_user_added(job, tmp_path):
    fs.export(job.photos, tmp_path / "out")
    (tmp_path / "out" / "synthetic-0001" / "notes.txt").write_text("mine")
    fs.export(job.probes[:2], tmp_path / "out", overwrite=True)
    assert set(contents(tmp_path / "out")) == {".facescale.json", "0.png", "1.png", "synthetic-0001/notes.txt"}
