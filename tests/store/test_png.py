import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from facescale.store.png import png_files

SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3]))


@given(arrays(np.uint8, SHAPES))
def test_pillow_reads_back_the_pixels_and_the_text(images):
    for image, data in zip(images, png_files(images, {"Description": "café"}), strict=True):
        Image.open(io.BytesIO(data)).verify()
        picture = Image.open(io.BytesIO(data))
        assert picture.text == {"Description": "café"}
        np.testing.assert_array_equal(np.atleast_3d(picture), image)
