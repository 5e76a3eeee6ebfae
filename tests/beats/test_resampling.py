import numpy as np
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from ekgmorph.beats.resampling import resample


@given(st.integers(2, 22), st.integers(1, 1500))
def test_whole_factors_give_what_scipy_does(factor, samples):
    signal = np.random.default_rng(samples).normal(3, 1, (2, samples)).astype("f")
    window = scipy.signal.firwin(48 * factor + 1, 0.9 / factor, window=("kaiser", 7))
    expected = scipy.signal.resample_poly(signal.astype(float), 1, factor, -1, window, "edge")
    np.testing.assert_allclose(resample(signal, 100 * factor, 100), expected, atol=1e-5)
