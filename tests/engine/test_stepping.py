"""The stepping loop on fields whose paths are known in closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ekgmorph.morph.flow import Slope
from ekgmorph.morph.stepping import STATUSES, Field, follow


def walk(score_and_gradient, start, targets, frames=17, radius=100.0, trends=None, knots=()):
    def field(latents, _rows):
        score, gradient = score_and_gradient(latents)
        return Slope.of(score, gradient, gradient, trends and trends(latents))

    start = np.array(start, np.float32)
    paths, status = follow(
        Field(field, lambda latents, _rows: score_and_gradient(latents)[0], knots),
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
    np.testing.assert_allclose(paths.lines.latents()[0], np.outer(expected, [3, 4]) / 25, atol=1e-3)


@pytest.mark.parametrize("target", [0.3, 12.0])
def test_a_curved_path_is_followed_up_and_down(target):
    paths, status = walk(bowl, [[1.5, 0.8]], [target])
    x, y = paths.lines.latents()[0].T
    assert status == ["reached"]
    travelled = np.hypot(x[-1] - x[0], y[-1] - y[0])
    np.testing.assert_allclose(y, 0.8 * (x / 1.5) ** 2, atol=0.05 * travelled)
    np.testing.assert_allclose(paths.scores[0], bowl(paths.lines.latents()[0])[0], atol=1e-4)


def test_a_summit_below_the_target_stalls_there():
    paths, status = walk(lambda z: tuple(-part for part in bowl(z)), [[1, 1]], [2.0])
    assert status == ["stalled"]
    assert paths.scores[0, -1] == pytest.approx(0, abs=1e-3)


def test_a_flat_field_stalls_where_it_started():
    paths, status = walk(lambda z: (0 * z[:, 0], 0 * z), [[1, 2]], [1.0])
    assert status == ["stalled"]
    assert (paths.lines.latents() == [1, 2]).all()


def test_a_morph_stops_inside_the_range_of_real_beats():
    paths, status = walk(plane, [[0, 0], [0, 0]], [100.0, 10.0], radius=5)
    assert status == ["out_of_range", "reached"]
    assert 4.95 < np.linalg.norm(paths.lines.latents()[0], axis=1).max() <= 5
    np.testing.assert_allclose(paths.scores, paths.lines.latents() @ [3, 4], atol=1e-4)


def test_a_score_that_stops_being_finite_fails_only_its_own_morph():
    def cliff(z):
        score, gradient = plane(z)
        return np.where(score > 5, np.nan, score), gradient

    paths, status = walk(cliff, [[0, 0], [0, 0]], [10.0, 4.0])
    assert status == ["failed", "reached"]
    assert np.isfinite(paths.lines.latents()).all()


def test_a_trend_that_turns_with_the_score_is_integrated_between_evaluations():
    visited = []

    def along_x(z):
        visited.append(z)
        return z[:, 0], np.broadcast_to(np.float32([1, 0]), z.shape)

    def sideways(z):
        return np.broadcast_to(np.float32([[0, 0], [0, 2], [0, -1]]), (len(z), 3, 2))

    paths, status = walk(along_x, [[0, 0]], [2.0], trends=sideways, knots=(0, 1, 2))
    assert status == ["reached"]
    np.testing.assert_allclose(paths.lines.latents()[0, -1], [2, 1.5], atol=0.05)
    assert len(visited) <= 4


@given(st.integers(0, 2**32 - 1))
def test_wavy_and_kinked_slopes_are_climbed_to_their_targets(seed):
    rng = np.random.default_rng(seed)
    waves = rng.normal(0, 0.7, (6, 8)).astype("f")
    waves *= 0.9 / np.abs(waves[0]).sum() * np.eye(6, 1, dtype="f") + 1 - np.eye(6, 1, dtype="f")

    def hills(z):  # always rises with the first latent, so there is no summit
        phase = z @ waves
        slope = np.where(np.arange(8) < 6, np.cos(phase), phase > 0).astype("f")
        height = np.where(np.arange(8) < 6, np.sin(phase), phase.clip(0)).sum(axis=1)
        return 2 * z[:, 0] + height, slope @ waves.T + 2 * np.eye(6, dtype="f")[0]

    start = rng.normal(size=(8, 6)).astype("f")
    targets = hills(start)[0] + rng.normal(0, 5, 8)
    paths, status = walk(hills, start, targets)
    assert status == ["reached"] * 8
    np.testing.assert_allclose(hills(paths.lines.latents()[:, -1])[0], targets, atol=0.01)
    np.testing.assert_array_equal(paths.lines.latents()[:, 0], start)
