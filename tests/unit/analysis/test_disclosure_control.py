import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.disclosure_control import compute_noise_variance, perturb_counts

KEY = bytes(range(32))
VERDICT_COLUMNS = ["mask", "incorrect", "none"]


def build_counts(rows):
    """Return a count table from rows of (mask, incorrect, none, unjudged)."""
    counts = np.array(rows, "int64").reshape(-1, 4)
    return pd.DataFrame(counts[:, :3], columns=VERDICT_COLUMNS).assign(events=counts.sum(axis=1))


@given(st.lists(st.tuples(*[st.integers(0, 12) | st.integers(0, 10**8)] * 4), max_size=20))
def test_noisy_counts_are_consistent_bounded_and_independent_of_row_order(rows):
    exact = build_counts(rows)
    noisy = perturb_counts(exact, KEY)
    assert (noisy >= 0).all(axis=None)
    assert (noisy[VERDICT_COLUMNS].sum(axis=1) <= noisy["events"]).all()
    assert ((noisy["mask"] - exact["mask"]).abs() <= 8).all()
    assert (noisy[exact["events"] == 0] == 0).all(axis=None)
    pd.testing.assert_frame_equal(perturb_counts(exact[::-1], KEY)[::-1], noisy)


def test_noise_depends_on_the_key():
    exact = build_counts([(100 + index, 20, 30, 10) for index in range(200)])
    assert (perturb_counts(exact, KEY)["mask"] == perturb_counts(exact, bytes(32))["mask"]).mean() < 0.25


def test_rate_noise_is_unbiased_and_has_the_stated_variance():
    exact = build_counts([(70, 10, 20, unjudged_count) for unjudged_count in range(20_000)])
    noisy = perturb_counts(exact, KEY)
    rates = noisy["mask"] / noisy[VERDICT_COLUMNS].sum(axis=1)
    assert rates.mean() == pytest.approx(0.7, abs=0.001)
    assert rates.var() == pytest.approx(compute_noise_variance(0.7, 100), rel=0.05)
