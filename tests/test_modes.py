import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelmethods as km


def test_two_points_merge_at_half_their_distance():
    assert_allclose(km.critical_bandwidth([1e9, 1e9 + 6]), 3, 1e-3)
    assert km.critical_bandwidth([0, 6, 6], 2) == 0
    assert_allclose(km.critical_bandwidth([0, 6, 1e12], within=(-9, 99)), 3, 1e-3)


@pytest.mark.parametrize("modes", [1, 2, 5])
def test_the_density_gains_a_mode_just_below(modes, rng):
    x, axis = rng.lognormal(size=60), np.linspace(-3, 20, 40_000)
    critical = km.critical_bandwidth(x, modes)
    slopes = [
        np.diff(km.KDE(factor * critical).fit(x).logpdf(axis)) > 0 for factor in (1.002, 0.998)
    ]
    assert [np.sum(up[:-1] & ~up[1:]) for up in slopes] == [modes, modes + 1]


def test_the_test_keeps_its_level_and_has_power(rng):
    samples = rng.normal(size=(120, 60))
    plain, calibrated = (
        np.array(
            [
                km.silverman_test(x, 1, 39, calibrate=c, random_state=s).pvalue
                for s, x in enumerate(samples)
            ]
        )
        for c in (False, True)
    )
    assert np.mean(plain <= 0.1) < np.mean(calibrated <= 0.1) < 0.2
    two = samples[0] + 5 * (np.arange(60) % 2)
    assert (
        km.silverman_test(two, random_state=0).pvalue
        < 0.01
        < km.silverman_test(two, 2, random_state=0).pvalue
    )
