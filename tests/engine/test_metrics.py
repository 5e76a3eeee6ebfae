import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ekgmorph.evaluation import metrics


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auc_counts_pairs_with_ties_as_half(pairs):
    scores, labels = np.array([*pairs, (2, True), (3, False)], float).T
    margins = scores[labels == 1][:, None] - scores[labels == 0]
    assert metrics.auc(scores, labels)(np.ones(len(scores))) == pytest.approx(
        (np.sign(margins).mean() + 1) / 2
    )


def test_r_squared_is_the_share_of_variance_kept():
    truth = np.array([1.0, 2, 3, 4])
    assert metrics.r_squared(truth, truth + 0.5)(np.ones(4)) == pytest.approx(1 - 0.25 / 1.25)


def test_repeating_a_patient_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=400)
    once = metrics.estimate(metrics.mean(values), np.arange(400))
    assert once.high - once.low == pytest.approx(2 * 1.96 / 20, rel=0.1)
    assert metrics.estimate(
        metrics.mean(values.repeat(9)), np.arange(400).repeat(9)
    ) == pytest.approx(once)


def test_one_class_gives_no_auc():
    assert metrics.estimate(metrics.auc(np.arange(4.0), np.zeros(4)), np.arange(4)) == (
        None,
        None,
        None,
    )
