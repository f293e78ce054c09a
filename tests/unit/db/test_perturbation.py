"""The persistent noise in viewers' counts, against an observer who has recovered every perturbed count."""

import numpy as np
import pytest

from db.aggregates.perturbation import clip_verdict_counts, perturb_hourly_counts

SECRET = bytes(32)
ROW_COUNT = 4000
ROW_KEYS = np.arange(ROW_COUNT)[:, None]


def generate_counts(mean_hourly_count, seed=0):
    """Return counts (rows, hours, verdicts) in which 80% of the judged events are `mask`."""
    means = mean_hourly_count * np.array([0.8, 0.05, 0.15, 0.04, 0.01])
    return np.random.default_rng(seed).poisson(means, (ROW_COUNT, 24, 5)).astype(np.int32)


@pytest.mark.parametrize("mean_hourly_count", [0, 0.05, 3, 200])
def test_judged_and_unjudged_counts_are_unchanged(mean_hourly_count):
    counts = generate_counts(mean_hourly_count)
    perturbed = perturb_hourly_counts(counts, ROW_KEYS, SECRET)
    assert (perturbed[:, :, :3].sum(axis=2) == counts[:, :, :3].sum(axis=2)).all()
    assert (perturbed[:, :, 3:5] == counts[:, :, 3:]).all()


@pytest.mark.parametrize(("mean_hourly_count", "block_count"), [(1, 1), (200, 24)])
def test_daily_noise_is_unbiased_and_has_the_stored_variance(mean_hourly_count, block_count):
    counts = generate_counts(mean_hourly_count)
    daily_counts = perturb_hourly_counts(counts, ROW_KEYS, SECRET).sum(axis=1)
    errors = daily_counts[:, :3] - counts[:, :, :3].sum(axis=1)
    assert (daily_counts[:, 5] == 900 * block_count).all()
    assert errors.var(axis=0) == pytest.approx(9 * block_count, rel=0.1)
    assert errors.mean(axis=0) == pytest.approx(0, abs=4 * np.sqrt(9 * block_count / ROW_COUNT))


def test_noise_depends_on_the_secret_and_the_row_but_not_on_other_rows():
    counts = generate_counts(3)
    perturbed = perturb_hourly_counts(counts, ROW_KEYS, SECRET)
    assert (perturb_hourly_counts(counts[7::-1], ROW_KEYS[7::-1], SECRET) == perturbed[7::-1]).all()
    for row_keys, secret in ((ROW_KEYS + 1, SECRET), (ROW_KEYS, b"other")):
        is_equal = (perturb_hourly_counts(counts, row_keys, secret) == perturbed).all(axis=(1, 2))
        assert is_equal.mean() < 0.05


@pytest.mark.parametrize(
    ("mean_hourly_count", "table_count", "is_revision", "max_accuracy"),
    [
        pytest.param(0, 1, False, 0.60, id="alone in a row"),
        pytest.param(0, 3, False, 0.65, id="alone at three grains"),
        pytest.param(0, 6, False, 0.70, id="alone in the city"),
        pytest.param(3, 6, False, 0.70, id="every other verdict is known"),
        pytest.param(3, 6, True, 0.65, id="erased or late"),
        pytest.param(20, 6, True, 0.65, id="erased or late, with several blocks"),
    ],
)
def test_accuracy_of_guessing_one_verdict(mean_hourly_count, table_count, is_revision, max_accuracy):
    """The limits are two points above Φ(sqrt(tables * 4 / 27) / 2), the optimum; a revision doubles the variance."""
    other_counts = generate_counts(mean_hourly_count)
    is_masked = np.arange(ROW_COUNT) % 2 == 0
    counts = other_counts.copy()
    counts[np.arange(ROW_COUNT), 12, np.where(is_masked, 0, 2)] += 1
    scores = np.random.default_rng(1).uniform(-0.1, 0.1, ROW_COUNT)  # to break ties
    for table_index in range(table_count):
        secret = bytes([table_index])
        baseline = perturb_hourly_counts(other_counts, ROW_KEYS, secret) if is_revision else other_counts
        difference = perturb_hourly_counts(counts, ROW_KEYS, secret)[:, :, :3] - baseline[:, :, :3]
        scores += difference[:, :, 0].sum(axis=1) - difference[:, :, 2].sum(axis=1)
    assert 0.5 < ((scores > 0) == is_masked).mean() < max_accuracy


def test_clipping_keeps_the_judged_count():
    clipped = clip_verdict_counts(*np.array([[5, 2, 3], [12, -3, 1], [-2, 13, -1], [8, -1, 3]]).T)
    assert np.column_stack(list(clipped.values())).tolist() == [[5, 2, 3], [10, 0, 0], [0, 10, 0], [8, 0, 2]]
