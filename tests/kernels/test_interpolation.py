import numpy as np
import pytest
import scipy.linalg
from sklearn.decomposition import PCA

from facescale.kernels import interpolation
from facescale.kernels.eigenfaces import Eigenfaces
from tests.support import SIZE

EVERYWHERE = np.ones(SIZE[::-1], bool)


@pytest.fixture
def flat(job):
    return job.training.reshape(len(job.training), -1).astype(float)


@pytest.fixture
def faces(flat):
    pca = PCA(len(flat) - 1, svd_solver="full").fit(flat)
    return Eigenfaces(pca.mean_, pca.components_, pca.explained_variance_)


def test_empirical_pixels_are_the_pivots_of_gaussian_elimination(faces):
    order = np.argsort(scipy.linalg.lu(faces.vectors[:30].T, p_indices=True)[0])
    assert interpolation.empirical_pixels(faces.vectors, 30, EVERYWHERE.ravel()).tolist() == order[:30].tolist()


def test_more_pixels_than_eigenfaces_are_still_distinct(faces):
    assert len(set(interpolation.empirical_pixels(faces.vectors[:3], 20, EVERYWHERE.ravel()))) == 20


def test_the_objective_is_the_mean_squared_error_of_the_training_coefficients(faces, flat):
    pixels, centred, head = np.arange(3, 500, 21), flat - faces.mean, faces.vectors[:10]
    fitted = np.linalg.lstsq(head[:, pixels].T, centred[:, pixels].T)[0]
    expected = ((fitted - head @ centred.T) ** 2).sum() / (len(flat) - 1)
    assert interpolation.coefficient_error(faces, 10, pixels) == pytest.approx(expected)


def test_the_normal_equations_are_those_of_a_finite_difference_jacobian(faces):
    fields, points = faces.vectors[:20].T, np.random.default_rng(0).uniform(1, 19, (2, 12))
    fit = interpolation._Fit(fields, 5, points, SIZE)
    steps = 1e-7 * np.eye(24).reshape(24, 2, 12)
    jacobian = (
        np.array([(interpolation._Fit(fields, 5, points + s, SIZE).errors - fit.errors).ravel() for s in steps]) / 1e-7
    )
    matrix, gradient = fit.normal_equations()
    np.testing.assert_allclose(matrix, jacobian @ jacobian.T, atol=1e-4 * matrix.max())
    np.testing.assert_allclose(gradient, jacobian @ fit.errors.ravel(), atol=1e-4 * np.abs(gradient).max())


@pytest.mark.parametrize("index", [0, 1])
def test_a_restart_improves_on_its_start_with_distinct_allowed_pixels(faces, index):
    allowed = EVERYWHERE.copy()
    allowed[16:] = False
    start = interpolation.empirical_pixels(faces.vectors, 20, allowed.ravel())
    pixels = interpolation.restart(faces, 10, start, allowed, 0, index)
    assert len(set(pixels)) == 20
    assert allowed.ravel()[pixels].all()
    assert interpolation.coefficient_error(faces, 10, pixels) < 0.8 * interpolation.coefficient_error(faces, 10, start)
