import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from facescale.kernels.encoding import LINEAR, Encoder


@given(
    seed=st.integers(0, 2**32),
    k=st.integers(1, 40),
    m=st.integers(1, 70),
    faces=st.integers(0, 200),
    n=st.integers(0, 2),
)
def test_a_vector_is_the_linear_map_whatever_its_block_or_kernel(kernel, seed, k, m, faces, n):
    random = np.random.default_rng(seed)
    table = random.integers(0, 4096, (256, n), np.int16) if n else LINEAR
    features = m * table.shape[1]
    matrix, mean = random.standard_normal((k, features)), random.uniform(0, table.max(), features)
    values = random.integers(0, 256, (m, faces), np.uint8)
    encoder = Encoder.rounding(matrix, np.arange(m), mean, table)
    vectors = encoder.encode(values, kernel)
    expected = (table[values.T].reshape(faces, features) - mean) @ matrix.T
    np.testing.assert_allclose(vectors, expected, atol=2e-4 * table.max() * np.sqrt(features))
    np.testing.assert_array_equal(vectors[faces // 3 :], encoder.encode(values[:, faces // 3 :], False))


def test_the_brightest_face_on_the_largest_grid_does_not_overflow(kernel):
    encoder = Encoder.rounding(np.ones((1, 65536)), np.arange(65536), np.zeros(65536))
    np.testing.assert_allclose(encoder.encode(np.full((65536, 1), 255, np.uint8), kernel), 255 * 65536, rtol=1e-2)
