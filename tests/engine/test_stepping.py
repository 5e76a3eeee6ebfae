"""The stepping loop on fields whose paths are known in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ekgmorph.morph.stepping import STATUSES, Slope, follow


def walk(score_and_gradient, start, targets, frames=17, radius=100.0):
    def field(latents, _rows):
        score, gradient = score_and_gradient(latents)
        return Slope(score, gradient, gradient)

    start = np.array(start, np.float32)
    with np.errstate(all="ignore"):
        paths, status = follow(
            field,
            start,
            field(start, None),
            np.array(targets),
            frames=frames,
            tolerance=0.01,
            radius=radius,
        )
    return paths, [STATUSES[own] for own in status]


def plane(z):
    return z @ np.float32([3, 4]), np.broadcast_to(np.float32([3, 4]), z.shape)


def bowl(z):
    return z**2 @ np.float32([0.5, 1]), z * np.float32([1, 2])


@given(st.floats(-60, 60), st.integers(2, 65))
def test_a_plane_is_crossed_in_a_straight_line_with_even_frames(target, frames):
    paths, status = walk(plane, [[0, 0]], [target], frames)
    assert status == ["reached"]
    expected = np.linspace(0, target, frames)
    np.testing.assert_allclose(paths.scores[0], expected, atol=2e-3)
    np.testing.assert_allclose(paths.latents[0], np.outer(expected, [3, 4]) / 25, atol=1e-3)


@pytest.mark.parametrize("target", [0.3, 12.0])
def test_a_curved_path_is_followed_up_and_down(target):
    paths, status = walk(bowl, [[1.5, 0.8]], [target])
    x, y = paths.latents[0].T
    assert status == ["reached"]
    travelled = np.hypot(x[-1] - x[0], y[-1] - y[0])
    np.testing.assert_allclose(y, 0.8 * (x / 1.5) ** 2, atol=0.05 * travelled)
    np.testing.assert_allclose(paths.scores[0], bowl(paths.latents[0])[0], atol=1e-4)


def test_a_summit_below_the_target_stalls_there():
    paths, status = walk(lambda z: tuple(-part for part in bowl(z)), [[1, 1]], [2.0])
    assert status == ["stalled"]
    assert paths.scores[0, -1] == pytest.approx(0, abs=1e-3)


def test_a_flat_field_stalls_where_it_started():
    paths, status = walk(lambda z: (0 * z[:, 0], 0 * z), [[1, 2]], [1.0])
    assert status == ["stalled"]
    assert (paths.latents == [1, 2]).all()


def test_a_morph_stops_inside_the_range_of_real_beats():
    paths, status = walk(plane, [[0, 0], [0, 0]], [100.0, 10.0], radius=5)
    assert status == ["out_of_range", "reached"]
    assert 3 < np.linalg.norm(paths.latents[0], axis=1).max() <= 5
    np.testing.assert_allclose(paths.scores, paths.latents @ [3, 4], atol=1e-4)


def test_a_score_that_stops_being_finite_fails_only_its_own_morph():
    def cliff(z):
        score, gradient = plane(z)
        return np.where(score > 5, np.nan, score), gradient

    paths, status = walk(cliff, [[0, 0], [0, 0]], [10.0, 4.0])
    assert status == ["failed", "reached"]
    assert np.isfinite(paths.latents).all()
