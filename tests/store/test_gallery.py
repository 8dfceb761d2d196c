import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import facescale as fs
from facescale.store.location import Location
from tests.killing import kill_points
from tests.support import contents, named


@pytest.fixture
def gallery(job, tmp_path):
    return shutil.copytree(job.gallery, tmp_path / "gallery.zarr")


def test_enrolling_the_same_faces_again_changes_nothing(job, gallery):
    before = contents(gallery)
    assert fs.enroll(job.enrolled, gallery, labels=job.enrolled_labels).summary()["known"] == 50
    assert contents(gallery) == before


def test_new_faces_follow_the_known_ones(job, gallery):
    faces = named(np.stack([job.probes[0], job.enrolled[3]]), ["new", "3"], ["Ada", job.enrolled_labels[3]])
    after = fs.enroll(faces, gallery)
    assert (after.ids.tolist(), after.labels[-1], after.people) == ([*map(str, range(50)), "new"], "Ada", 26)
    np.testing.assert_array_equal(after.vectors, after.model.encode([*job.enrolled, job.probes[0]]))


@pytest.mark.parametrize("other", ["face", "label"])
def test_another_face_or_label_under_a_known_id_is_refused(job, gallery, other):
    before = contents(gallery)
    face, label = (job.probes[0], job.enrolled_labels[0]) if other == "face" else (job.enrolled[0], "Ada")
    with pytest.raises(fs.InputError, match=r"under the id '0'.*--id-prefix.*--replace"):
        fs.enroll([face], gallery, labels=[label])
    assert contents(gallery) == before


def test_a_prefix_keeps_both_and_an_unlabelled_face_is_its_own_person(job, gallery):
    after = fs.enroll(job.probes[:2], gallery, id_prefix="new/")
    assert after.ids[50:].tolist() == after.labels[50:].tolist() == ["new/0", "new/1"]


def test_replacing_leaves_no_trace_of_the_old_face(job, gallery):
    old = fs.load(gallery).vectors[0].tobytes()
    after = fs.enroll(job.probes[:1], gallery, labels=["Ada"], replace=True)
    assert (len(after), after.ids[-1], after.labels[-1]) == (50, "0", "Ada")
    assert not any(old in data for data in contents(gallery).values())


def test_two_faces_with_one_id_create_no_gallery(job, tmp_path):
    with pytest.raises(fs.InputError, match="share the id 'a'"):
        fs.enroll(named(job.probes[:2], ["a", "a"]), tmp_path / "gallery", model=job.model, replace=True)
    assert not (tmp_path / "gallery").exists()


def test_another_model_is_refused(job, gallery):
    with pytest.raises(fs.InputError, match="another model"):
        fs.enroll(job.probes, gallery, model=fs.train(job.training, method="pca", components=12), id_prefix="p")


def test_writers_at_once_all_land(job, tmp_path):
    def enroll(number):
        fs.enroll(job.probes[:5], tmp_path / "gallery", model=job.model, id_prefix=f"{number}/")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(enroll, range(12)))
    assert sorted(fs.load(tmp_path / "gallery").ids) == sorted(f"{n}/{face}" for n in range(12) for face in range(5))
    assert fs.inspect(tmp_path / "gallery", verify=True)["faces"] == 60


@pytest.mark.parametrize("creating", [True, False])
def test_a_kill_at_any_moment_leaves_the_gallery_before_or_after(job, tmp_path, creating):
    gallery = tmp_path / "gallery"
    for killing in kill_points():
        shutil.rmtree(gallery, ignore_errors=True)
        if not creating:
            shutil.copytree(job.gallery, gallery)
        with killing:
            fs.enroll(job.probes[:3], gallery, model=job.model, id_prefix="new")
        if not creating or (gallery / "zarr.json").exists():
            assert fs.inspect(gallery, verify=True)["faces"] in ([3] if creating else [50, 53])
        assert len(fs.enroll(job.probes[:3], gallery, model=job.model, id_prefix="new")) == (3 if creating else 53)


def test_a_lazy_result_keeps_the_gallery_that_it_was_made_from(job, gallery):
    matches = fs.identify(job.probes, gallery)
    fs.enroll(job.probes, gallery, id_prefix="later")
    assert not matches.compute()["match"].str.startswith("later").any()


def test_a_missing_segment_is_an_error(job, gallery):
    shutil.rmtree(next(path for path in (gallery / "segments").iterdir() if path.is_dir()))
    with pytest.raises(fs.DamagedError, match="missing"):
        fs.identify(job.probes, gallery).compute()


def test_a_manifest_that_an_object_store_left_empty_is_passed_over(job, tmp_path):
    gallery = fs.enroll(job.enrolled, f"memory://{tmp_path}/gallery", model=job.model)
    (Location.of(gallery) / "manifests" / "0000000001.json").write(b"")
    assert len(fs.load(gallery)) == 50
    assert len(fs.enroll(job.probes[:3], gallery, id_prefix="new")) == len(fs.load(gallery)) == 53
