from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

import facescale as fs
from facescale.pipelines import eigenfaces as pipeline
from facescale.runtime.runner import Runner
from facescale.sources.opening import Reading, open_source
from facescale.sources.synthetic import synthetic_faces


def found(images, mirror, block, rank=6, largest=pipeline.LARGEST_GRAM, **way):
    with (
        mock.patch("facescale.sources.arrays.block_length", return_value=block),
        mock.patch.multiple(pipeline, LARGEST_GRAM=largest, _GROUP=50),
        Runner(**way) as runner,
    ):
        return pipeline.eigenfaces(open_source(images, None, Reading()), mirror, rank, rank, runner)


def check_against_scikit_learn(faces, images, mirror, tolerance):
    both = np.concatenate([images, images[:, :, ::-1]]) if mirror else images
    pca = PCA(len(faces.variances), svd_solver="full").fit(both.reshape(len(both), -1).astype(float))
    np.testing.assert_allclose(faces.mean, pca.mean_)
    np.testing.assert_allclose(faces.variances, pca.explained_variance_, rtol=tolerance)
    np.testing.assert_allclose(np.abs((faces.vectors * pca.components_).sum(axis=1)), 1, atol=30 * tolerance)
    np.testing.assert_allclose(faces.vectors @ faces.vectors.T, np.eye(len(faces.vectors)), atol=1e-8)


@given(
    people=st.integers(4, 60),
    size=st.tuples(st.integers(5, 15), st.integers(5, 15)),
    mirror=st.booleans(),
    block=st.integers(5, 200),
)
def test_either_gram_matrix_gives_exact_pca_and_no_chunking_changes_a_bit(people, size, mirror, block):
    images = synthetic_faces(range(people), 3, size)[0]
    faces = found(images, mirror, block)
    check_against_scikit_learn(faces, images, mirror, 1e-9)
    np.testing.assert_array_equal(faces.vectors, found(images, mirror, len(images)).vectors)


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize(("people", "size"), [(150, (19, 22)), (150, (6, 5)), (5, (19, 22))])
def test_passes_over_the_faces_find_the_same_eigenfaces(mirror, people, size):
    images = synthetic_faces(range(people), 3, size)[0]
    check_against_scikit_learn(found(images, mirror, 70, largest=4), images, mirror, 1e-4)


@pytest.mark.parametrize(("size", "largest"), [((21, 24), 4096), ((7, 8), 4096), ((21, 24), 4)])
def test_every_way_of_running_gives_the_same_eigenfaces(way, size, largest):
    images = synthetic_faces(range(40), 3, size)[0]
    faces = found(images, True, 25, largest=largest, **way)
    check_against_scikit_learn(faces, images, True, 1e-4)
    np.testing.assert_array_equal(faces.vectors, found(images, True, 25, largest=largest).vectors)


def test_eigenfaces_stop_at_the_rank(job):
    repeated = np.tile(job.training[:4], (10, 1, 1))
    assert fs.train(repeated, method="pca", mirror=False).components == 3
    with pytest.raises(fs.InputError, match="allow at most 3"):
        fs.train(repeated, method="pca", mirror=False, components=4)
    with pytest.raises(fs.InputError, match="two different faces"):
        fs.train(np.full((9, 5, 5), 200, np.uint8))
