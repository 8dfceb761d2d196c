"""A gallery of many segments and shards gives what one machine's brute force does."""

import tempfile
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import facescale as fs
from tests.support import all_distances, brute_force


@pytest.fixture
def small_shards():
    with (
        mock.patch("facescale.store.segment._FACES", 40),
        mock.patch("facescale.pipelines.searching.SHARD_BYTES", 900),
        mock.patch("facescale.pipelines.identify._BATCH_VALUES", 200),
    ):
        yield


def tied(seed, faces, each):
    random = np.random.default_rng(seed)
    return random.integers(-3, 4, (faces, 3)).astype(np.float32), (random.permutation(faces) // each).astype(str)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    faces=st.integers(1, 400),
    each=st.sampled_from([1, 3, 90]),
    top=st.sampled_from([1, 2, 7, 500]),
    exclude=st.booleans(),
    kept=st.sampled_from([0, 1 << 32]),
)
def test_merged_shards_give_the_brute_force_matches(small_shards, kernel, seed, faces, each, top, exclude, kept):
    (vectors, labels), (probes, claimed) = tied(seed, faces, each), tied(seed + 1, 100, 1)
    distances = all_distances(probes, vectors, "l2")
    with tempfile.TemporaryDirectory() as folder, mock.patch("facescale.pipelines.lookup._KEPT_BYTES", kept):
        gallery = fs.enroll(vectors, f"{folder}/gallery", labels=labels, metric="l2")
        assert gallery.search(probes[:9], top)[1].tolist() == brute_force(distances[:9], labels, top)
        assert gallery.search(probes, top)[1].tolist() == brute_force(distances, labels, top)
        table = fs.identify(probes, gallery, top=top, exclude_self=exclude, labels=claimed).compute()
    if exclude:
        np.fill_diagonal(distances[:faces, :100], np.inf)
    expected = [
        (str(probe), claimed[probe] in labels, rank + 1, labels[row], str(row), distances[probe, row])
        for probe, rows in enumerate(brute_force(distances, labels, top))
        for rank, row in enumerate(rows)
    ]
    assert list(table[["probe", "probe_enrolled", "rank", "label", "match", "distance"]].itertuples(False)) == expected


def test_workers_search_shards_as_threads_do(small_shards, scheduler, tmp_path):
    (vectors, labels), probes = tied(0, 300, 3), tied(1, 150, 1)[0]
    gallery = fs.enroll(vectors, tmp_path / "gallery", labels=labels, metric="l2", scheduler=scheduler)
    table = pd.read_parquet(fs.identify(probes, gallery, tmp_path / "matches", top=2, scheduler=scheduler))
    expected = brute_force(all_distances(probes, vectors, "l2"), labels, 2)
    assert table["match"].astype(int).tolist() == np.ravel(expected).tolist()


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), faces=st.integers(1, 250), each=st.sampled_from([1, 4]), limit=st.integers(0, 3))
def test_duplicates_are_each_close_pair_of_labels_once_closest_first(small_shards, seed, faces, each, limit):
    vectors, labels = tied(seed, faces, each)
    distances, expected = all_distances(vectors, vectors, "l2"), {}
    for distance, a, b in sorted((distances[a, b], a, b) for a, b in np.argwhere(np.triu(distances <= limit))):
        if labels[a] != labels[b]:
            expected.setdefault(frozenset(labels[[a, b]]), (labels[a], labels[b], str(a), str(b), distance))
    with tempfile.TemporaryDirectory() as folder:
        gallery = fs.enroll(vectors, f"{folder}/gallery", labels=labels, metric="l2")
        table = pd.read_parquet(fs.duplicates(gallery, f"{folder}/pairs", threshold=limit))
    assert list(table.itertuples(False)) == list(expected.values())
