import dask
import dask.array
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import facescale as fs
from facescale.sources import decoding
from facescale.store.stack import StoredBlock
from tests.sources.support import held

SELECTIONS = {
    "slice": lambda faces: faces.isel(face=slice(20, 90)),
    "backwards": lambda faces: faces.isel(face=slice(None, None, -3)),
    "list": lambda faces: faces.isel(face=[99, 3, -1, 3]),
    "filter": lambda faces: faces.isel(face=faces["label"] < "synthetic-0030"),
    "sel": lambda faces: faces.sel(face=faces["label"].isin(["synthetic-0021", "synthetic-0044"])),
    "twice": lambda faces: faces.isel(face=slice(9, None)).copy(deep=True).isel(face=slice(None, None, 2)),
    "array": lambda faces: faces["image"][5:50],
    "sorted": lambda faces: faces.sortby("id"),
    "relabelled": lambda faces: faces.assign_coords(label=faces["id"]).head(face=70),
}
CHANGES = {
    "one face": lambda faces: faces.isel(face=7),
    "where": lambda faces: faces.where(faces["label"] < "synthetic-0030", drop=True),
    "inverted": lambda faces: (255 - faces).isel(face=slice(50)),
    "mirrored": lambda faces: faces.isel(face=slice(50), x=slice(None, None, -1)),
    "assigned": lambda faces: blanked(faces.copy(deep=True)).isel(face=slice(50)),
}


def blanked(faces):
    faces["image"][:, :9] = 0
    return faces


@pytest.fixture
def widest(monkeypatch):
    """How many pixels each read of a stack asked for."""
    asked, values = [], StoredBlock.values

    def noted(block, pixels=None):
        asked.append(np.inf if pixels is None else len(pixels))
        return values(block, pixels)

    monkeypatch.setattr(StoredBlock, "values", noted)
    return asked


@pytest.mark.parametrize("name", [*SELECTIONS, *CHANGES])
def test_a_selection_gives_what_its_values_give_and_reads_only_the_models_pixels(job, widest, name):
    choose = (SELECTIONS | CHANGES)[name]
    expected = fs.identify(choose(fs.open_faces(job.stack).compute()), job.gallery).compute()
    widest.clear()
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        chosen = choose(fs.open_faces(job.stack))
    found = fs.identify(chosen, job.gallery).compute()
    assert found.reset_index(drop=True).equals(expected.reset_index(drop=True))
    assert (max(widest) == len(fs.load(job.model).pixels)) == (name in SELECTIONS)


@given(rows=st.lists(st.integers(-130, 129), min_size=1, max_size=200), order=st.sampled_from([list, sorted]))
def test_any_rows_keep_their_pixels_ids_and_labels(job, rows, order):
    rows = order(rows)
    ids = [str(row % 130) for row in rows]
    for source in (job.stack, dask.array.from_array(job.probes, 50)):
        labels = None if source is job.stack else job.probe_labels
        chosen = fs.open_faces(source, labels=labels).isel(face=rows)
        assert held(chosen) == (job.probes[rows].tobytes(), ids, job.probe_labels[rows].tolist())


def test_every_verb_takes_a_selection(job, tmp_path, scheduler):
    chosen, options = fs.open_faces(job.photos).isel(face=slice(3, None, 2)), {"scheduler": scheduler}
    assert held(fs.ingest(chosen, tmp_path / "stack", **options)) == held(fs.export(chosen, tmp_path / "out"))
    assert held(tmp_path / "stack")[0] == job.training[3::2].tobytes()
    model = fs.train(chosen, method="pca", components=4, **options)
    np.testing.assert_allclose(model.mean.mean(), job.training[3::2].mean(), rtol=1e-5)
    assert fs.enroll(chosen, tmp_path / "gallery", model=model, **options).ids.tolist() == held(chosen)[1]


def test_only_the_chosen_files_are_decoded(job, monkeypatch):
    chosen, decoded, picture = fs.open_faces(job.photos).isel(face=[1, 77]), [], decoding.picture
    monkeypatch.setattr(decoding, "picture", lambda *arguments: decoded.append(arguments[1]) or picture(*arguments))
    np.testing.assert_array_equal(chosen["image"], job.training[[1, 77]])
    assert len(decoded) == 2
