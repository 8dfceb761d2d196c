import contextlib
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import facescale as fs
from facescale.sources import decoding
from tests.killing import kill_points
from tests.support import contents, stack_images


@pytest.mark.parametrize("name", ["stack.zarr", "matches.parquet", "matches.csv"])
def test_a_kill_at_any_moment_leaves_the_old_output_the_new_one_or_none_that_opens(job, tmp_path, name):
    old, new = tmp_path / "old.npy", tmp_path / "new.npy"
    np.save(old, job.probes[:70])
    np.save(new, job.probes[70:110])

    def write(faces, out):
        if "stack" in name:
            return fs.ingest(faces, out, overwrite=True)["path"]
        return fs.identify(faces, job.gallery, out, overwrite=True)["path"]

    def read(out):
        if "stack" in name:
            return stack_images(out).tobytes()
        return (pd.read_csv if "csv" in name else pd.read_parquet)(out).to_csv()

    expected = [read(write(faces, tmp_path / faces.stem / name)) for faces in (old, new)]
    for killing in kill_points():
        shutil.rmtree(tmp_path / "work", ignore_errors=True)
        out = shutil.copytree(tmp_path / "old", tmp_path / "work") / name
        with killing:
            write(new, out)
        found = None
        with contextlib.suppress(ValueError, OSError):
            found = read(out)
        assert found in [None, *expected]
        write(new, out)
        assert contents(tmp_path / "work") == contents(tmp_path / "new")


def test_mending_a_bad_image_keeps_the_finished_parts(job, tmp_path):
    photos, stack = shutil.copytree(job.photos, tmp_path / "photos"), tmp_path / "stack.zarr"
    bad = photos / "synthetic-0010" / "052.png"
    good = bad.read_bytes()
    bad.write_bytes(good[:80])
    with pytest.raises(fs.InputError, match=r"052\.png"):
        fs.ingest(photos, stack, size=(21, 24))
    with pytest.raises(fs.InputError, match="unfinished"):
        fs.open_faces(stack)
    finished = len(list(tmp_path.glob("*.unfinished/*.names")))
    bad.write_bytes(good)
    with mock.patch.object(decoding, "picture", wraps=decoding.picture) as decode:
        fs.ingest(photos, stack, size=(21, 24))
    assert decode.call_count == 100 - 25 * finished < 100
    np.testing.assert_array_equal(stack_images(stack), job.training)
    assert not list(tmp_path.glob("*.unfinished"))


def test_parts_of_a_job_with_other_options_are_not_reused(job, tmp_path):
    with mock.patch("facescale.store.output.Output.publish", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        fs.identify(job.stack, job.gallery, tmp_path / "matches", top=3)
    assert len(pd.read_parquet(fs.identify(job.stack, job.gallery, tmp_path / "matches"))) == len(job.probes)


def test_overwriting_leaves_no_old_part_and_keeps_the_users_files(job, tmp_path):
    fs.identify(job.stack, job.gallery, tmp_path / "matches")
    (tmp_path / "matches" / "_notes.txt").write_text("mine")
    assert len(pd.read_parquet(fs.identify(job.probes[:3], job.gallery, tmp_path / "matches", overwrite=True))) == 3
    assert (tmp_path / "matches" / "_notes.txt").read_text() == "mine"


def test_the_whole_job_runs_on_another_file_system(job, tmp_path):
    root = f"memory://{tmp_path}"
    stack, model = fs.ingest(job.stack, f"{root}/stack"), fs.load(job.model)
    model.save(f"{root}/model")
    gallery = fs.enroll(job.enrolled, f"{root}/gallery", model=f"{root}/model", labels=job.enrolled_labels)
    for _ in range(2):
        fs.identify(stack, gallery, f"{root}/matches.csv", overwrite=True)
        fs.identify(stack, gallery, f"{root}/matches", overwrite=True)
    expected = pd.read_parquet(fs.identify(job.stack, job.gallery, tmp_path / "matches"))
    pd.testing.assert_frame_equal(pd.read_parquet(f"{root}/matches"), expected)
    assert pd.read_csv(f"{root}/matches.csv")["label"].tolist() == expected["label"].tolist()


def test_a_part_that_a_store_left_empty_is_made_again(job, tmp_path):
    with mock.patch("facescale.store.output.Output.publish", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        fs.identify(job.stack, job.gallery, tmp_path / "out")
    max((tmp_path / "out.unfinished").iterdir()).write_bytes(b"")
    assert len(pd.read_parquet(fs.identify(job.stack, job.gallery, tmp_path / "out"))) == len(job.probes)
