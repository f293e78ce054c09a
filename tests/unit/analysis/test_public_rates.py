"""The public site's rules of disclosure, against subtractions within an edition and between two."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.public_site.edition import choose_period, compute_percents
from analysis.statistics.confusion_prior import load_confusion_prior
from analysis.statistics.error_models import ErrorModel
from core.date_range import DateRange

ERROR_MODELS = [ErrorModel.from_prior(load_confusion_prior(""), np.zeros(3))]
NOISE_KEY = bytes(range(32))
MASK, NONE = 0, 2


def build_counts(line_count=1):
    return np.zeros((line_count, 24, 3, 1, 3), int)


def publish_counts(counts):
    return compute_percents(counts, ERROR_MODELS, 100, NOISE_KEY)


@given(
    st.integers(1, 99),
    st.integers(0, 100),
    st.sampled_from([(23, 0), (6, 2)]),  # a withheld hour of a published day type, and a withheld day type
)
def test_withheld_cell_cannot_be_recovered_within_an_edition(withheld_count, published_mask_count, cell):
    """Every possible split of the withheld cell gives the same edition, so no subtraction can tell them apart."""
    counts = build_counts(withheld_count + 1)
    counts[:, 6, 0, 0, [MASK, NONE]] = published_mask_count, 100 - published_mask_count
    hour, day_type = cell
    counts[:, hour, day_type, 0, MASK] = np.arange(withheld_count + 1)
    counts[:, hour, day_type, 0, NONE] = withheld_count - np.arange(withheld_count + 1)
    overall, by_day_type, by_hour = publish_counts(counts)
    assert overall[0] is not None
    assert by_hour[0][hour][day_type] is None
    assert all(level == [level[0]] * len(level) for level in (overall, by_day_type, by_hour))


def test_added_passenger_cannot_be_recovered_between_two_editions():
    """The attacker learns the best guess for each change on half of the lines, and applies it to the rest."""
    rng, line_count = np.random.default_rng(1), 6000
    before = build_counts(line_count)
    judged_counts = rng.integers(100, 130, line_count)
    mask_counts = rng.binomial(judged_counts, 0.7)
    before[:, 6, 0, 0, MASK], before[:, 6, 0, 0, NONE] = mask_counts, judged_counts - mask_counts
    is_masked = rng.random(line_count) < 0.5
    after = before.copy()
    after[np.arange(line_count), 6, 0, 0, np.where(is_masked, MASK, NONE)] += 1

    exact_changes = after[:, 6, 0, 0, MASK] / (judged_counts + 1) - mask_counts / judged_counts
    assert np.array_equal(exact_changes > 0, is_masked)  # the subtraction succeeds on unprotected rates

    changes = np.subtract(publish_counts(after)[0], publish_counts(before)[0])
    is_training = np.arange(line_count) % 2 == 0
    guesses = np.zeros(line_count, bool)
    for change in np.unique(changes[is_training]):
        guesses[changes == change] = is_masked[is_training & (changes == change)].mean() > 0.5
    assert (guesses == is_masked)[~is_training].mean() < 0.6


def test_withheld_hours_count_in_the_total_if_they_are_large_together():
    counts = build_counts()
    counts[0, 6, 0, 0, MASK] = 500
    counts[0, 10:20, 0, 0, NONE] = 50
    (overall,), (by_day_type,), (by_hour,) = publish_counts(counts)
    assert overall == pytest.approx(50, abs=5)
    assert by_day_type == [overall, None, None]
    assert [percents[0] for percents in by_hour if any(percents)] == [95]


@pytest.mark.parametrize(
    ("earliest_day", "latest_day", "expected"),
    [
        (date(2020, 1, 1), date(2020, 7, 18), DateRange(date(2020, 6, 15), date(2020, 7, 12))),
        (date(2020, 1, 1), date(2020, 7, 19), DateRange(date(2020, 6, 22), date(2020, 7, 19))),
        (date(2020, 7, 13), date(2020, 7, 15), DateRange(date(2020, 7, 13), date(2020, 7, 15))),
    ],
)
def test_period_ends_on_the_latest_sunday(earliest_day, latest_day, expected):
    assert choose_period(earliest_day, latest_day) == expected
