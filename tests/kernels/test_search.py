from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from facescale.kernels.search.index import Index
from tests.support import all_distances, brute_force

SHAPES = ["plain", "clustered", "duplicates", "near duplicates", "norms", "offset", "outliers", "zeros"]


def awkward(random, shape, count, width):
    vectors = random.standard_normal((count, width))
    few = random.standard_normal((4, width))[random.integers(0, 4, count)]
    some = random.random((count, 1)) < 0.1
    return {
        "plain": vectors,
        "clustered": few + 0.05 * vectors,
        "duplicates": few,
        "near duplicates": few + 1e-6 * vectors,
        "norms": vectors * 10.0 ** random.uniform(-18, 18, (count, 1)),
        "offset": vectors + 1e5,
        "outliers": np.where(some, vectors * 1e6, vectors),
        "zeros": np.where(random.random((count, 1)) < 0.4, 0, few + 0.01 * vectors),
    }[shape]


@pytest.mark.parametrize("metric", ["l2", "cosine", "l1"])
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(SHAPES),
    faces=st.sampled_from([1, 2, 17, 64, 65, 300, 1100, 2300]),
    width=st.sampled_from([1, 2, 3, 16, 81]),
    each=st.sampled_from([1, 3, 200]),
    top=st.sampled_from([1, 2, 10, 100]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_search_finds_what_brute_force_finds(kernel, metric, seed, shape, faces, width, each, top, dtype):
    random = np.random.default_rng(seed)
    enrolled, probes = np.split(awkward(random, shape, faces + 20, width).astype(dtype), [faces])
    probes[0] = enrolled[-1]
    people = random.permutation(faces) // each
    found = Index(metric, enrolled, people).search(probes, top, kernel)
    distances = all_distances(probes, enrolled, metric)
    expected = np.take_along_axis(distances, np.array(brute_force(distances, people, top)), axis=1)
    rows, close = found.rows.reshape(expected.shape), {"rtol": 1e-12, "atol": 1e-13 * (metric == "cosine")}
    np.testing.assert_allclose(found.distances.reshape(expected.shape), expected, **close)
    np.testing.assert_allclose(np.take_along_axis(distances, rows, axis=1), expected, **close)
    assert all(len(set(people[row])) == len(row) for row in rows)


@pytest.mark.parametrize("metric", ["l2", "l1"])
@given(seed=st.integers(0, 2**32), faces=st.integers(1, 1500), top=st.integers(1, 12), exclude=st.booleans())
def test_ties_go_to_the_face_enrolled_first(kernel, metric, seed, faces, top, exclude):
    random = np.random.default_rng(seed)
    enrolled, people = random.integers(-2, 3, (faces, 3)).astype(np.float32), random.permutation(faces) // 3
    own = random.integers(-1, faces, 15)
    distances = all_distances(enrolled[own], enrolled, metric)
    if exclude:
        distances[own >= 0, own[own >= 0]] = np.inf
    found = Index(metric, enrolled, people).search(enrolled[own], top, kernel, own if exclude else None)
    assert [found.rows[found.probes == probe].tolist() for probe in range(15)] == brute_force(distances, people, top)


@pytest.mark.parametrize("metric", ["l2", "cosine"])
@given(seed=st.integers(0, 2**32), shape=st.sampled_from(SHAPES), each=st.sampled_from([1, 40]), top=st.integers(1, 30))
def test_clumps_are_searched_as_exactly_from_near_and_far(kernel, metric, seed, shape, each, top):
    random = np.random.default_rng(seed)
    vectors = np.where(
        random.random((1030, 1)) < 0.9, awkward(random, shape, 1030, 6), random.standard_normal((1030, 6))
    )
    enrolled, people = vectors[30:], random.permutation(1000) // each
    probes = vectors[:30] + random.standard_normal((30, 6)) * 10.0 ** random.uniform(-8, 3, (30, 1))
    with mock.patch("facescale.kernels.search.clumps._FEWEST", 0):
        found = Index(metric, enrolled, people).search(probes, top, kernel)
    distances = all_distances(probes, enrolled, metric)
    expected = np.take_along_axis(distances, np.array(brute_force(distances, people, top)), axis=1)
    np.testing.assert_allclose(found.distances, expected.ravel(), rtol=1e-12, atol=1e-13 * (metric == "cosine"))


def test_a_gallery_of_one_face_many_times_overflows_no_buffer(kernel):
    found = Index("l2", np.ones((9000, 4), np.float32), np.arange(9000)).search(np.zeros((200, 4)), 3, kernel)
    assert found.rows.tolist() == [0, 1, 2] * 200


def test_probes_far_outside_the_gallery_are_ranked_exactly(kernel):
    enrolled = np.random.default_rng(0).standard_normal((200, 5)) * 1e-12
    probes = np.random.default_rng(1).standard_normal((9, 5)) * 10.0 ** np.arange(-30, 60, 10)[:, None]
    found = Index("l2", enrolled, np.arange(200)).search(probes, 1, kernel)
    np.testing.assert_allclose(found.distances, all_distances(probes, enrolled, "l2").min(axis=1), rtol=1e-14)


def test_no_probes_give_no_candidates(kernel):
    assert not len(Index("cosine", np.eye(3), np.arange(3)).search(np.empty((0, 3)), 2, kernel).rows)


def test_products_of_the_largest_codes_do_not_overflow(kernel):
    vectors = np.random.default_rng(0).choice([-1.0, 1.0], (300, 130))
    vectors = np.concatenate([vectors, -vectors])
    distances = cdist(vectors, vectors)
    found = Index("l2", vectors, np.arange(600)).search(vectors, 3, kernel)
    np.testing.assert_array_equal(found.rows.reshape(-1, 3), distances.argsort(axis=1, kind="stable")[:, :3])
