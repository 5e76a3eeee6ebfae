import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ekgmorph.morph.polylines import Polylines


@given(st.integers(0, 2**32 - 1), st.slices(6))
def test_some_rows_keep_their_latents_and_only_the_points_for_those(seed, rows):
    rng = np.random.default_rng(seed)
    places = rng.integers(0, 4 * 19, (6, 5)) / 4
    lines = Polylines(np.arange(20, dtype="f")[:, None] ** 2, places)
    some = lines.rows(rows)
    expected = np.interp(places[rows], np.arange(20), lines.points[:, 0])
    np.testing.assert_allclose(some.latents()[..., 0], expected, rtol=1e-6)
    used = np.union1d(np.floor(places[rows]), np.ceil(places[rows]))
    np.testing.assert_array_equal(some.points[:, 0], used**2)
