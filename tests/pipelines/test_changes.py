import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import facescale as fs
from facescale.sources import files
from facescale.store.location import Location
from tests.killing import kill_points
from tests.support import contents


def faces(numbers, people=None):
    """Face n always has the same vector and id."""
    vectors = np.array([np.random.default_rng(n).standard_normal(4) for n in numbers], np.float32)
    names = {"id": [f"face-{n}." for n in numbers], "label": [f"person-{n}." for n in people or numbers]}
    return xr.DataArray(vectors, {key: ("face", value) for key, value in names.items()}, ("face", "component"))


def traces(gallery, numbers, people):
    texts = [f"face-{n}.".encode() for n in numbers] + [f"person-{n}.".encode() for n in people]
    needles = texts + [faces([n]).values.tobytes() for n in numbers]
    return [name for name, data in contents(gallery).items() if any(needle in data for needle in needles)]


_ENROL = st.dictionaries(st.integers(0, 40), st.integers(0, 12), min_size=1, max_size=9)


@settings(max_examples=25)
@given(first=_ENROL, steps=st.lists(st.one_of(_ENROL, st.integers(0, 12), st.tuples(st.integers(0, 40))), max_size=8))
def test_any_changes_leave_what_a_dictionary_would_hold(first, steps):
    held = {}
    with tempfile.TemporaryDirectory() as folder, mock.patch("facescale.store.segment._FACES", 12):
        for step in [first, *steps]:
            if isinstance(step, dict):
                gallery = fs.enroll(faces([*step], [*step.values()]), folder, replace=True)
                held = {n: person for n, person in held.items() if step.get(n, person) == person} | step
            else:
                named = {"labels": f"person-{step}."} if isinstance(step, int) else {"id": f"face-{step[0]}."}
                gallery = fs.remove(folder, missing_ok=True, **named)
                held = {n: person for n, person in held.items() if step not in (person, (n,))}
            assert gallery.ids.tolist() == [f"face-{n}." for n in held]
            assert gallery.people == len(set(held.values()))
        assert gallery.vectors.tolist() == (faces([*held]).values.tolist() if held else [])
        assert not traces(folder, set(range(41)) - set(held), set(range(13)) - set(held.values()))


def test_many_small_enrolments_leave_few_segments(tmp_path):
    for number in range(70):
        gallery = fs.enroll(faces([number]), tmp_path / "gallery")
    assert gallery.summary()["segments"] == len(list((tmp_path / "gallery" / "segments").glob("*/"))) <= 7


def test_a_small_change_reads_little_of_a_large_gallery(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((60_000, 4))
    fs.enroll(vectors, tmp_path / "gallery", labels=np.arange(60_000) % 10)
    read, served = Location.read, []
    with mock.patch.object(Location, "read", lambda self: served.append(len(data := read(self))) or data):
        assert fs.enroll(vectors[:2], tmp_path / "gallery", labels=[3, 10], id_prefix="new").people == 11
    assert sum(served) < vectors.nbytes / 50
    with pytest.raises(fs.InputError, match="under the id '1'"):
        fs.enroll(vectors[[0, 5]], tmp_path / "gallery", labels=[0, 1])


def test_removing_is_all_or_nothing_and_reads_lists(tmp_path, cli):
    gallery = tmp_path / "gallery"
    fs.enroll(faces(range(6)), gallery)
    before = contents(gallery)
    result = cli("remove", gallery, "person-1.", "nobody")
    assert (result.status, contents(gallery)) == (2, before)
    assert "no label 'nobody'" in result.err
    (tmp_path / "list.txt").write_text("\ufeffperson-1.\r\n\r\nperson-2. \r\n", newline="")
    (tmp_path / "list.csv").write_text("ID;Reason\nface-3.;left\n")
    assert cli("remove", gallery, "--from", tmp_path / "list.txt", "--id", "face-0.", "--json").json["removed"] == 3
    assert cli("remove", gallery, "--from", tmp_path / "list.csv").status == 0
    assert fs.remove(gallery, "person-4.", "person-5.").people == 0
    with pytest.raises(fs.InputError, match="holds no faces"):
        fs.identify(faces([1]), gallery)


def test_a_gallery_forgets_a_person_whom_its_model_was_trained_on(job, tmp_path):
    gallery = fs.enroll(job.photos, tmp_path / "gallery", model=job.model)
    fs.remove(gallery, job.training_labels[0])
    assert not any(job.training_labels[0].encode() in data for data in contents(gallery).values())


def test_an_interrupted_removal_is_finished_with_what_killed_writers_left(tmp_path):
    source, gallery = tmp_path / "source", tmp_path / "gallery"
    fs.enroll(faces(range(8)), source)
    for number, killing in zip(range(9), kill_points(), strict=False):
        with killing:
            fs.enroll(faces([100 + number], [3]), source)
    assert traces(source, [108], [])
    for killing in kill_points():
        shutil.rmtree(gallery, ignore_errors=True)
        shutil.copytree(source, gallery)
        finished = False
        with killing:
            finished = fs.remove(gallery, "person-3.")
        assert fs.inspect(gallery, verify=True)["people"] in (7, 8)
        if not finished:
            fs.remove(gallery, "person-3.")
        assert not traces(gallery, [3, *range(100, 109)], [3])


def test_removals_and_enrolments_at_once_lose_nothing(tmp_path):
    gallery = fs.enroll(faces(range(10)), tmp_path / "gallery")

    def change(number):
        return fs.remove(gallery, f"person-{number}.") if number < 10 else fs.enroll(faces([number]), gallery)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(change, [10, 0, 11, 12, 1, 13, 14, 2, 15, 16, 3, 17]))
    assert sorted(fs.load(gallery).ids) == sorted(f"face-{n}." for n in range(4, 18))
    assert fs.inspect(gallery, verify=True)["people"] == 14
    assert not traces(gallery, range(4), range(4))


def test_a_search_that_a_removal_overtakes_stops_plainly(tmp_path):
    gallery = fs.enroll(faces(range(4)), tmp_path / "gallery")
    matches = fs.identify(faces([0]), gallery)
    fs.remove(gallery, "person-0.")
    with pytest.raises(fs.FacescaleError, match=r"removed from .* while it was in use"):
        matches.compute()


def test_an_enrolment_that_failed_reads_only_what_it_had_not(job, tmp_path):
    photos = shutil.copytree(job.photos, tmp_path / "photos")
    last = max(photos.glob("*/*.png"))
    good = last.read_bytes()
    last.write_bytes(b"broken")
    with pytest.raises(fs.InputError, match=last.name):
        fs.enroll(photos, tmp_path / "gallery", model=job.model, workers=1)
    last.write_bytes(good)
    pending = len(list((tmp_path / "gallery" / "pending").iterdir()))
    with mock.patch.object(files.FileReader, "read", autospec=True, side_effect=files.FileReader.read) as reads:
        gallery = fs.enroll(photos, tmp_path / "gallery", model=job.model)
    assert reads.call_count + pending == len(fs.open_faces(photos).chunks["face"]) > reads.call_count
    np.testing.assert_array_equal(gallery.vectors, gallery.model.encode(job.training))
    assert not (tmp_path / "gallery" / "pending").exists()
