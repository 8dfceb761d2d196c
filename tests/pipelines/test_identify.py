import shutil
from unittest import mock

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

import facescale as fs
from facescale.store.location import Location
from tests.support import all_distances, brute_force, named


def check_against_brute_force(table, job, gallery, top):
    model = fs.load(gallery).model
    metric = "l2" if model.metric == "mahalanobis" else model.metric
    distances = all_distances(model.encode(job.probes), model.encode(job.enrolled), metric)
    rows = np.array(brute_force(distances, job.enrolled_labels, top))
    probes = np.repeat(np.arange(len(rows)), rows.shape[1])
    expected = {
        "probe": probes.astype(str),
        "probe_label": job.probe_labels[probes],
        "probe_enrolled": np.isin(job.probe_labels[probes], job.enrolled_labels),
        "rank": np.tile(np.arange(rows.shape[1]) + 1, len(rows)),
        "label": job.enrolled_labels[rows.ravel()],
        "match": rows.ravel().astype(str),
    }
    assert list(table) == [*expected, "distance", "threshold", "decision"]
    assert {name: table[name].tolist() for name in expected} == {name: v.tolist() for name, v in expected.items()}
    np.testing.assert_allclose(table["distance"], distances[probes, rows.ravel()], rtol=1e-9)


def test_every_way_of_running_gives_the_brute_force_matches(job, way, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # relative paths must mean the same on a worker
    fs.ingest(job.probes, "probes.zarr", labels=job.probe_labels, **way)
    model = fs.train(job.photos, method="bpim", components=12, restarts=2, **way)
    assert model.summary()["fingerprint"] == fs.inspect(job.model)["fingerprint"]
    fs.enroll(job.enrolled, "gallery.zarr", model=model, labels=job.enrolled_labels, **way)
    table = pd.read_parquet(fs.identify("probes.zarr", "gallery.zarr", "matches", top=3, **way))
    check_against_brute_force(table, job, "gallery.zarr", 3)


@settings(max_examples=15)
@given(block=st.integers(3, 140), top=st.sampled_from([1, 2, 40]))
def test_no_chunking_changes_the_matches(job, kernel, block, top):
    with mock.patch("facescale.sources.arrays.block_length", return_value=block):
        table = fs.identify(job.probes, job.gallery, top=top, labels=job.probe_labels).compute()
    check_against_brute_force(table, job, job.gallery, top)


@pytest.mark.parametrize("metric", ["l2", "l1", "cosine", "mahalanobis"])
def test_pca_measures_distances_between_projections(job, tmp_path, metric):
    model = fs.train(job.training, method="pca", components=9, metric=metric)
    projected = np.einsum("fyx,kyx->fk", job.probes - model.mean, model.eigenfaces)
    projected /= np.sqrt(model.eigenvalues) if metric == "mahalanobis" else 1
    np.testing.assert_allclose(model.encode(job.probes), projected, atol=1e-4 * np.abs(projected).max())
    gallery = fs.enroll(job.enrolled, tmp_path / "gallery", model=model, labels=job.enrolled_labels)
    check_against_brute_force(fs.identify(job.stack, gallery, top=2).compute(), job, gallery, 2)


@pytest.mark.parametrize("opened", [False, True])
def test_only_the_models_pixels_are_read(job, tmp_path, opened):
    """Bytes are counted in a file system of the test's own, beneath facescale."""
    memory = Location.of(f"memory://{tmp_path}/probes.zarr")
    fs.ingest(job.stack, memory.url)
    served, cat_file = [], type(memory.fs).cat_file

    def counting(self, path, *arguments, **options):
        data = cat_file(self, path, *arguments, **options)
        served.append(len(data) * ("/image/" in path))
        return data

    with mock.patch.object(type(memory.fs), "cat_file", counting):
        table = fs.identify(fs.open_faces(memory.url) if opened else memory.url, job.gallery).compute()
    check_against_brute_force(table, job, job.gallery, 1)
    assert sum(served) / job.probes.nbytes == pytest.approx(24 / job.probes[0].size, rel=0.05)


def test_the_result_is_lazy(job, tmp_path):
    stack = shutil.copytree(job.stack, tmp_path / "probes.zarr")
    (stack / "image" / "c.0.0.1").unlink()
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        matches = fs.identify(stack, job.gallery)
    with pytest.raises(fs.DamagedError, match="missing"):
        matches.compute()


def test_an_active_client_is_used_and_left_open(job, scheduler, tmp_path):
    with Client(scheduler_file=str(scheduler)) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        table = pd.read_parquet(fs.identify(job.stack, job.gallery, tmp_path / "matches"))
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before + 4
        check_against_brute_force(table, job, job.gallery, 1)
        check_against_brute_force(fs.identify(job.stack, job.gallery).compute(), job, job.gallery, 1)


def test_b_reaches_each_worker_once(job, scheduler, tmp_path):
    def count_arrivals():
        from facescale.kernels.encoding import Encoder

        def arrive(encoder, state):
            Encoder.arrivals += len(state["scales"]) == 12  # B, and not the test for non-faces
            encoder.__dict__.update(state)

        Encoder.arrivals, Encoder.__setstate__ = 0, arrive

    def arrivals():
        from facescale.kernels.encoding import Encoder

        return Encoder.arrivals

    with Client(scheduler_file=str(scheduler)) as client:
        client.run(count_arrivals)
        fs.identify(np.tile(job.probes, (10, 1, 1)), job.gallery, tmp_path / "matches")
        counts = list(client.run(arrivals).values())
    assert len(list((tmp_path / "matches").glob("*.parquet"))) >= 16
    assert max(counts) == 1


def test_workers_without_an_output_give_a_result_that_outlives_them(job):
    check_against_brute_force(fs.identify(job.stack, job.gallery, workers=1).compute(), job, job.gallery, 1)


def test_a_threshold_decides_each_row(job):
    table = fs.identify(job.stack, job.gallery, top=3, threshold=300).compute()
    assert set(table["threshold"]) == {300}
    assert set(table["decision"]) == {"match", "unknown"}
    assert ((table["decision"] == "match") == (table["distance"] <= 300)).all()


def test_exclude_self_finds_each_faces_next_closest(job):
    table = fs.identify(job.enrolled, job.gallery, exclude_self=True).compute()
    vectors = fs.load(job.gallery).vectors
    distances = all_distances(vectors, vectors, "l2") + np.diag(np.full(len(vectors), np.inf))
    assert table["match"].astype(int).tolist() == distances.argmin(axis=1).tolist()


def test_labels_stay_text_in_parquet_and_cannot_be_formulas_in_csv(job, tmp_path):
    labels = ["007", "NA", "=1+1", "@x", 'Zoë, "Z"\nQ', "'=quoted"]
    faces = named(job.enrolled[:6], [f"-{n}" for n in range(6)], labels)
    gallery = fs.enroll(faces, tmp_path / "gallery", model=job.model)
    assert pd.read_parquet(fs.identify(faces, gallery, tmp_path / "matches"))["label"].tolist() == labels
    table = pd.read_csv(fs.identify(faces, gallery, tmp_path / "matches.csv"), dtype=str, keep_default_na=False)
    assert table["label"].tolist() == ["007", "NA", "'=1+1", "'@x", 'Zoë, "Z"\nQ', "''=quoted"]
    assert table["probe"].tolist() == [f"'-{n}" for n in range(6)]


def test_search_gives_rows_of_the_gallery_and_never_padding(job):
    gallery = fs.load(job.gallery)
    vectors = gallery.model.encode(job.probes)
    distances, rows = gallery.search(vectors, top=1000)
    assert rows.tolist() == brute_force(all_distances(vectors, gallery.vectors, "l2"), gallery.labels, 1000)
    assert distances.shape == (len(vectors), 25)
    vectors[70, 3] = np.nan
    with pytest.raises(fs.InputError, match="row 70: it holds NaN"):
        gallery.search(vectors)
    with pytest.raises(fs.InputError, match="12 numbers each"):
        gallery.search(vectors[:, :5])
