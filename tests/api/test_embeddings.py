import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import facescale as fs
from tests.support import all_distances, brute_force, contents

VECTORS = np.random.default_rng(0).standard_normal((90, 7)).astype(np.float32)
LABELS = np.array([f"{n % 30:03}" for n in range(90)])
IDS = np.array([f"photo-{n}" for n in range(90)])


def frame(**columns):
    return pd.DataFrame({"id": IDS, "label": LABELS, "vector": list(VECTORS), **columns})


def saved(form, folder):
    if form == "npz":
        np.savez(folder / "v.npz", vectors=VECTORS, ids=IDS, labels=LABELS)
        return folder / "v.npz", {}
    if form == "zarr":
        zarr.save_group(folder / "v.zarr", vectors=VECTORS, ids=IDS.astype("T"), labels=LABELS.astype("T"))
        return folder / "v.zarr", {}
    if form in ("xarray", "dask"):
        data = dask.array.from_array(VECTORS, (11, 3)) if form == "dask" else VECTORS
        return xr.DataArray(data, {"id": ("face", IDS), "label": ("face", LABELS)}, ("face", "component")), {}
    if form == "renamed":
        frame().set_axis(["File", "who", "arcface"], axis=1).to_parquet(folder / "v.parquet", row_group_size=50)
        return folder / "v.parquet", {"id_column": "file", "label_column": "who", "vector_column": "arcface"}
    (folder / "parts").mkdir()
    for number, rows in enumerate((slice(0), slice(40), slice(40, None))):
        frame()[rows].to_parquet(folder / "parts" / f"{number}.parquet")
    (folder / "parts" / "_SUCCESS").touch()
    return folder / {"folder": "parts", "glob": "p*/*.parquet"}[form], {}


@pytest.mark.parametrize("form", ["npz", "zarr", "xarray", "dask", "renamed", "folder", "glob"])
def test_every_form_gives_the_same_gallery(tmp_path, form):
    source, options = saved(form, tmp_path)
    gallery = fs.enroll(source, tmp_path / "gallery", **options)
    assert (gallery.ids.tolist(), gallery.labels.tolist()) == (IDS.tolist(), LABELS.tolist())
    assert (gallery.people, gallery.metric, gallery.model) == (30, "cosine", None)
    np.testing.assert_array_equal(gallery.vectors, VECTORS)
    assert fs.identify(source, gallery, **options).compute()["match"].tolist() == IDS.tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("metric", ["cosine", "l2"])
def test_every_precision_is_searched_exactly(tmp_path, cli, dtype, metric):
    enrolled, probes = np.split((VECTORS.astype(float) * 1.1 + 1e-9).astype(dtype), [60])
    np.save(tmp_path / "probes.npy", probes)
    gallery = fs.enroll(enrolled, tmp_path / "gallery", labels=LABELS[:60], metric=metric)
    result = cli("identify", tmp_path / "probes.npy", tmp_path / "gallery", tmp_path / "m", "--top", 3)
    assert ("cosine similarity" in result.err) == (metric == "cosine")
    distances, table = all_distances(probes, enrolled, metric), pd.read_parquet(tmp_path / "m")
    rows = np.array(brute_force(distances, LABELS, 3))
    assert table["match"].astype(int).tolist() == gallery.search(probes, 3)[1].ravel().tolist() == rows.ravel().tolist()
    np.testing.assert_allclose(table["distance"], np.take_along_axis(distances, rows, axis=1).ravel(), rtol=1e-11)


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        ([np.nan] * 7, "NaN"),
        ([-np.inf] + [1] * 6, "infinity"),
        ([0] * 7, "zero"),
        ([1, 2], "2 numbers"),
        (None, "0 numbers"),
    ],
)
def test_a_bad_row_is_named_or_skipped(tmp_path, vector, cause):
    frame(vector=[*VECTORS[:70].tolist(), vector, *VECTORS[71:].tolist()]).to_parquet(tmp_path / "v.parquet")
    with pytest.raises(fs.InputError, match=f"row 70 of .*{cause}"):
        fs.enroll(tmp_path / "v.parquet", tmp_path / "gallery")
    assert not (tmp_path / "gallery").exists()
    gallery = fs.enroll(tmp_path / "v.parquet", tmp_path / "gallery", skip_bad=True)
    assert gallery.ids.tolist() == np.delete(IDS, 70).tolist()
    assert pd.read_csv(gallery.summary()["skipped_table"])["id"].tolist() == ["photo-70"]
    table = pd.read_parquet(fs.identify(tmp_path / "v.parquet", gallery, tmp_path / "m", skip_bad=True))
    assert table["probe"].tolist() == table["match"].tolist() == gallery.ids.tolist()


def test_vectors_of_another_kind_are_refused_and_harm_nothing(job, tmp_path):
    gallery = fs.enroll(VECTORS, tmp_path / "gallery", embedder="arcface")
    before = contents(tmp_path)
    for verb in (fs.enroll, fs.identify):
        for source, options, message in (
            (VECTORS, {"embedder": "facenet"}, "'arcface', not 'facenet'"),
            (VECTORS[:, :6], {}, "dimensions .* is 7, not 6"),
            (np.ones((2, 4097)), {}, "at most 4,096"),
            (job.stack, {}, "Expected embeddings"),
            (VECTORS, {"white": 1}, "is for images"),
        ):
            with pytest.raises(fs.InputError, match=message):
                verb(source, gallery, **options)
        with pytest.raises(fs.InputError, match="has a model of images"):
            verb(VECTORS, job.gallery)
    for options, message in (({"metric": "l2"}, "'cosine', not 'l2'"), ({"model": job.model}, "holds embeddings")):
        with pytest.raises(fs.InputError, match=message):
            fs.enroll(VECTORS, gallery, **options)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("twice", [0, 0.05])
def test_strangers_match_at_the_stated_rate_and_duplicates_are_found(tmp_path, twice):
    random, count = np.random.default_rng(1), 4000
    people, strangers = random.standard_normal((count, 64)), random.standard_normal((30_000, 64))
    copies = int(count * twice)
    people[count - copies :] = people[:copies]
    gallery = fs.enroll(people + 0.4 * random.standard_normal(people.shape), tmp_path / "gallery")
    nearest = gallery.search(strangers)[0]
    for fpir in (0.01, 0.001):
        assert 0.5 < np.mean(nearest <= gallery.threshold(fpir)) / fpir < 2
    assert set(fs.identify(strangers[:5], gallery).compute()["threshold"]) == {gallery.threshold(0.01)}
    pairs = fs.duplicates(gallery)[["label_a", "label_b"]].astype(int)
    assert set(map(tuple, pairs[:copies].values)) == {(n, count - copies + n) for n in range(copies)}
    assert len(pairs) < copies + 0.02 * count
