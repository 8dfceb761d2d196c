import shutil
from unittest import mock

import dask.array
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import facescale as fs
from facescale.api.reading import opened
from facescale.runtime.runner import Runner
from facescale.sources import decoding, files
from facescale.sources.faces import chroma_of
from facescale.store import stack
from facescale.store.location import Location
from tests.sources.support import held
from tests.support import SIZE, stack_images

BAD = [0, 7, *range(25, 50), 99]  # the first, the last, and a whole part


@pytest.fixture
def photos(job, tmp_path):
    """Photos of which some are bad, beside `clean`, where those are missing."""
    paths = sorted(shutil.copytree(job.photos, tmp_path / "photos").glob("*/*"))
    for row in BAD:
        paths[row].write_bytes(paths[row].read_bytes()[:70])
    shutil.copytree(job.photos, tmp_path / "clean", ignore=lambda *_: [paths[row].name for row in BAD])
    return tmp_path / "photos"


@pytest.fixture
def decode():
    with mock.patch.object(decoding, "picture", wraps=decoding.picture) as spy:
        yield spy


def test_skipping_gives_the_stack_of_the_other_files_and_lists_the_bad(photos, tmp_path, way):
    summary = fs.ingest(photos, tmp_path / "stack", skip_bad=True, **way)
    assert held(summary) == held(tmp_path / "clean")
    assert stack_images(tmp_path / "stack").tobytes() == held(tmp_path / "clean")[0]
    table = pd.read_csv(summary["skipped_table"])
    assert (summary["skipped"], table["id"].str[-7:-4].astype(int).tolist()) == (len(BAD), BAD)
    assert table["cause"].str.contains("truncated").all()


def test_every_verb_skips_decodes_once_and_leaves_no_faces_behind(job, photos, tmp_path, decode):
    verbs = {
        "model": lambda faces, out, **options: fs.train(faces, out, size=SIZE, method="pca", **options).mean.round(2),
        "gallery": lambda faces, out, **options: fs.enroll(faces, out, model=job.model, **options).ids,
        "matches": lambda faces, out, **options: pd.read_parquet(fs.identify(faces, job.gallery, out, **options)),
        "images": lambda faces, out, **options: held(fs.export(faces, out, size=SIZE, **options))[1:],
    }
    for name, verb in verbs.items():
        expected = verb(tmp_path / "clean", tmp_path / f"clean-{name}")
        decode.reset_mock()
        found = verb(photos, tmp_path / name, skip_bad=True)
        assert sum("/photos/" in call.args[1] for call in decode.call_args_list) == 100
        assert pd.DataFrame(found).equals(pd.DataFrame(expected))
        assert len(pd.read_csv(tmp_path / f"{name}.skipped.csv")) == len(BAD)
    assert not list(tmp_path.glob("*.unfinished"))


def test_without_an_output_skipping_warns(job, photos, tmp_path):
    with pytest.warns(UserWarning, match=r"Skipped 28 .*000\.png"):
        faces = fs.open_faces(photos, skip_bad=True)
    assert (held(faces), len(faces.attrs["skipped_faces"])) == (held(tmp_path / "clean"), len(BAD))
    with pytest.warns(UserWarning, match="Skipped 2 "):
        matches = fs.identify(fs.open_faces(photos, SIZE).isel(face=[7, 8, 99]), job.gallery, skip_bad=True)
    assert matches.compute()["probe"].tolist() == ["synthetic-0001/008.png"]


def test_adding_skip_bad_keeps_the_finished_parts(job, tmp_path, decode):
    photos = shutil.copytree(job.photos, tmp_path / "photos")
    (photos / "synthetic-0010" / "052.png").write_bytes(b"")
    with pytest.raises(fs.InputError, match="--skip-bad"):
        fs.ingest(photos, tmp_path / "stack", size=SIZE)
    finished = len(list(tmp_path.glob("*.unfinished/*.names")))
    decode.reset_mock()
    fs.ingest(photos, tmp_path / "stack", size=SIZE, skip_bad=True)
    assert decode.call_count == 100 - 25 * finished < 100
    np.testing.assert_array_equal(stack_images(tmp_path / "stack"), np.delete(job.training, 52, axis=0))


def test_parts_that_lack_faces_are_resumed_only_with_skip_bad(photos, tmp_path, decode):
    with mock.patch("facescale.store.output.Output.publish", side_effect=KeyError), pytest.raises(KeyError):
        fs.ingest(photos, tmp_path / "stack", size=SIZE, skip_bad=True)
    with pytest.raises(fs.InputError, match="--skip-bad"):
        fs.ingest(photos, tmp_path / "stack", size=SIZE)
    decode.reset_mock()
    assert fs.ingest(photos, tmp_path / "stack", size=SIZE, skip_bad=True)["skipped"] == len(BAD)
    assert decode.call_count == 0


def test_the_table_keeps_text_as_text_and_goes_when_all_is_mended(cli, job, tmp_path):
    photos, table = shutil.copytree(job.photos / "synthetic-0000", tmp_path / "a"), tmp_path / "stack.skipped.csv"
    (photos / "=1+1.png").touch()
    assert f"Skipped 1 face that could not be read. They are listed in {table}" in (
        cli("ingest", photos, tmp_path / "stack", "--skip-bad").err
    )
    assert pd.read_csv(table)[["id", "cause"]].values.tolist() == [["'=1+1.png", "it is empty"]]
    (photos / "=1+1.png").unlink()
    fs.ingest(photos, tmp_path / "stack", skip_bad=True, overwrite=True)
    assert not table.exists()
    table.write_text("my own notes")
    with pytest.raises(fs.ExistsError, match="not a table of skipped faces"):
        fs.ingest(photos, tmp_path / "stack", skip_bad=True, overwrite=True)


def test_skipping_hides_neither_a_wrong_call_nor_an_empty_result(job, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    (photos / "a.png").touch()
    for size in (None, SIZE):
        with pytest.raises(fs.InputError, match=r"No face can be read, starting with the image .*a\.png"):
            fs.ingest(photos, tmp_path / "stack", size=size, skip_bad=True)
    Image.new("L", (9, 9)).save(photos / "b.png")
    Image.new("L", (9, 8)).save(photos / "c.png")
    with pytest.raises(fs.InputError, match="--size"):
        fs.ingest(photos, tmp_path / "stack", skip_bad=True)


@pytest.mark.parametrize("kind", [np.asarray, dask.array.from_array])
def test_faces_with_nan_are_skipped_and_the_rest_keep_their_rows(job, tmp_path, kind):
    faces = job.probes / 255
    faces[[3, 70], 5, 5] = np.nan
    rows = np.delete(np.arange(130), [3, 70])
    expected = job.probes[rows].tobytes(), list(map(str, rows)), job.probe_labels[rows].tolist()
    assert held(fs.ingest(kind(faces), tmp_path / "stack", labels=job.probe_labels, skip_bad=True)) == expected


def test_colour_follows_the_faces_that_are_left(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    (photos / "a.png").touch()
    Image.new("RGB", (4, 4), "red").save(photos / "b.png")
    faces = opened(photos, None, {"skip_bad": True}, Runner(), Location.of(tmp_path / "out"))
    assert chroma_of(faces.parts[0].reader)[:, :, 0, 0].tolist() == [[255, 0, 0]]


def test_short_parts_are_packed_into_full_blocks(job, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_PART_PIXELS", 4 * 21 * 24)
    monkeypatch.setattr(stack, "_BAND_BYTES", 25 * 100)
    summary = fs.ingest(job.photos, tmp_path / "stack")
    assert (summary["block"], held(summary)) == (25, held(job.photos))
    np.testing.assert_array_equal(stack_images(tmp_path / "stack"), job.training)
