import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from facescale.kernels.patches import colour, loops, plan
from facescale.kernels.patches.classes import FREEDOM, Judge
from facescale.kernels.patches.layout import Layout
from facescale.kernels.patches.linear import patch_sums
from facescale.kernels.patches.measurements import reduction

SIDES = st.integers(1, 45)


@st.composite
def layouts(draw):
    patch = draw(st.integers(2, 20))
    overlap = draw(st.integers(0, patch // 2 + 1).filter(lambda overlap: overlap < patch))
    return Layout((draw(SIDES), draw(SIDES)), patch, overlap, draw(st.booleans()), draw(st.booleans()))


def summed(places, area):
    total = np.zeros(area)
    for place in places:
        total[place.pixels] += place.weights
    return total


@given(layouts())
def test_every_pixel_of_any_grid_has_a_total_weight_of_one(layout):
    np.testing.assert_allclose(summed(layout.places(), np.prod(layout.size)), 1)
    assert layout.blend or all(np.isin(place.weights, [0, 1]).all() for place in layout.places())


@given(layouts(), st.integers(0, 99), st.sampled_from([0, 0.02, 0.5, 1]))
def test_filling_gives_all_its_weight_to_the_missing_pixels(layout, seed, share):
    visible = np.random.default_rng(seed).random(layout.size[::-1]) < share
    visible[0, 0] = True
    places, far = plan.for_filling(layout, visible)
    np.testing.assert_allclose(summed(places, visible.size) + far, ~visible.ravel(), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "kind"), [("bicubic", Image.BICUBIC), ("lanczos", Image.LANCZOS), ("point", Image.NEAREST)]
)
@pytest.mark.parametrize(("large", "small"), [(64, 16), (48, 16), (56, 7), (74, 25), (31, 19)])
def test_named_reductions_are_pillows(name, kind, large, small):
    row = np.random.default_rng(0).random((1, large), np.float32)
    expected = Image.fromarray(row).resize((small, 1), kind)
    np.testing.assert_allclose(row @ reduction(name, large, small).T, expected, atol=1e-5)


@given(SIDES, SIDES)
def test_a_block_average_weighs_pixels_by_their_area(small, more):
    large = small + more
    fine = np.eye(large).repeat(small, axis=0)
    np.testing.assert_allclose(reduction("block", large, small), fine.reshape(small, large, -1).mean(1), atol=1e-12)


def test_classes_are_judged_by_students_t():
    from scipy.stats import multivariate_t

    random = np.random.default_rng(0)
    factors, values = random.normal(size=(3, 5, 20)), random.normal(size=(5, 128)).astype(np.float32)
    moments, shares = factors @ factors.mT / 20, np.array([0.2, 0.3, 0.5])
    expected = np.log(shares)[:, None] + [multivariate_t(shape=m, df=FREEDOM).logpdf(values.T) for m in moments]
    assert np.ptp(Judge.of(moments, shares)(values)[0] - expected) < 1e-3


@pytest.mark.parametrize("cleaned", [False, True])
def test_mixing_is_the_weighted_sum_of_each_classs_estimate(cleaned):
    random = np.random.default_rng(0)
    values, weights, cleaning, maps = (
        random.random(shape, np.float32) for shape in [(7, 53), (3, 7), (3, 53, 53), (3, 53, 150)]
    )
    weights *= weights > 0.4
    out = loops.mixed(values, weights, loops.as_cleaning(cleaning[: 3 * cleaned]), loops.as_maps(maps))[:, :150]
    expected = np.einsum("kf,fm,kmt->ft", weights, values, cleaning @ maps if cleaned else maps)
    np.testing.assert_allclose(out, expected, rtol=1e-5)


def test_colour_runs_straight_across_a_hole():
    planes = np.broadcast_to(np.arange(10, 210, 10, dtype=np.uint8), (3, 2, 9, 20))
    visible = np.ones((9, 20), bool)
    visible[2:, 5:12] = False
    np.testing.assert_array_equal(colour.filled(planes * visible, visible), planes)


@pytest.mark.parametrize("levels", [range(256), (0, 1), (254, 255)])
def test_patch_sums_are_exact_at_any_grey_level(levels):
    faces, layout = np.random.default_rng(0).choice(np.uint8(levels), (5, 7, 2500)), Layout((7, 5), 4, 2, True, False)
    for patch, total in enumerate(patch_sums(faces, layout, range(len(layout.corners)), 0)):
        values = faces[layout.box(patch)].reshape(16, -1).astype(np.int64)
        np.testing.assert_array_equal(total, values @ values.T)
