import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facescale.kernels import exchange
from facescale.kernels.eigenfaces import Eigenfaces
from facescale.kernels.recovery import recovery_map, remaining_variance


@given(seed=st.integers(0, 2**32), side=st.integers(2, 12), noise=st.floats(0.01, 3))
def test_recovery_is_the_minimum_of_the_penalised_fit(seed, side, noise):
    random = np.random.default_rng(seed)
    factor, functionals = random.standard_normal((side, 2 * side)), random.standard_normal((side // 2, side))
    covariance = factor @ factor.T
    cross = covariance @ functionals.T
    matrix = recovery_map(cross, functionals @ cross, noise)
    remaining = np.linalg.inv(np.linalg.inv(covariance) + functionals.T @ functionals / noise)
    np.testing.assert_allclose(matrix, remaining @ functionals.T / noise, atol=1e-7)
    np.testing.assert_allclose(remaining_variance(np.diag(covariance), cross, matrix), np.diag(remaining), atol=1e-7)


def error_by_definition(faces, components, pixels, allowed):
    factor = faces.factor()
    noise = 0.05 * np.square(factor[allowed]).sum(axis=1).mean()
    cross = faces.vectors[:components] @ factor @ factor[pixels].T
    measured = factor[pixels] @ factor[pixels].T + noise * np.eye(len(pixels))
    return faces.variances[:components].sum() - np.trace(cross @ np.linalg.solve(measured, cross.T))


@given(seed=st.integers(0, 2**32), count=st.integers(1, 6))
def test_each_greedy_pixel_is_the_best_and_exchanges_only_improve(seed, count):
    random = np.random.default_rng(seed)
    faces = Eigenfaces(np.zeros(30), np.linalg.qr(random.standard_normal((30, 9)))[0].T, 0.7 ** np.arange(9))
    allowed = random.permutation(30) < 20
    pixels = exchange.greedy_pixels(faces, 4, count, allowed).tolist()
    errors = {p: error_by_definition(faces, 4, [*pixels[:-1], p], allowed) for p in np.flatnonzero(allowed)}
    assert errors[pixels[-1]] <= min(error for p, error in errors.items() if p not in pixels[:-1]) * (1 + 1e-3)
    error, better = exchange.exchanged(faces, 4, np.array(pixels), allowed)
    np.testing.assert_allclose(error, error_by_definition(faces, 4, better, allowed), rtol=1e-3)
    assert error <= errors[pixels[-1]] * (1 + 1e-3)
    assert allowed[better].all()
    assert all(left < right for left, right in itertools.pairwise(better))
