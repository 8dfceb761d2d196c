import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from facescale.kernels.calibration import Curve


@pytest.mark.parametrize("dimensions", [16, 128])
@pytest.mark.parametrize("faces", [10, 1000])
def test_a_threshold_gives_the_rate_that_theory_does(dimensions, faces):
    curve = Curve.of_pairs(stats.chi(dimensions).rvs(200_000, random_state=0))
    assert 0.4 < faces * stats.chi(dimensions).cdf(curve.threshold(0.01, faces)) / 0.01 < 2.5


@pytest.mark.parametrize("power", [5, 12])
def test_a_tail_of_look_alikes_is_followed_a_hundred_times_beyond_the_pairs_that_were_seen(power):
    curves = [Curve.of_pairs(stats.powerlaw(power).rvs(500_000, random_state=seed)) for seed in range(7)]
    rates = [1000 * curve.threshold(0.001, 1000) ** power for curve in curves]
    assert 0.67 < np.median(rates) / 0.001 < 1.5


@given(seed=st.integers(0, 2**32), count=st.integers(0, 3000), digits=st.integers(0, 6), zeros=st.integers(0, 500))
def test_any_distances_give_no_curve_or_thresholds_that_tighten_as_the_gallery_grows(seed, count, digits, zeros):
    distances = np.r_[np.random.default_rng(seed).gamma(8, size=count).round(digits), np.zeros(zeros)]
    curve = Curve.of_pairs(distances)
    assert curve is None or count >= 200
    thresholds = [curve.threshold(0.01, 10**power) for power in range(10)] if curve else []
    assert np.isfinite(thresholds).all()
    assert thresholds == sorted(thresholds, reverse=True)
