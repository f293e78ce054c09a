"""The estimators, against independent libraries and in seeded simulations with a known truth."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from analysis.effects.interrupted_time_series import estimate_level_shift
from analysis.statistics import error_models
from analysis.statistics.class_breaks import compute_colour_breaks
from analysis.statistics.confusion_prior import CONFUSION_MATRIX_PATH, ConfusionPrior, load_confusion_prior
from analysis.statistics.error_models import ErrorModel, get_audit_status
from analysis.statistics.misclassification_correction import correct_counts
from analysis.statistics.period_comparison import compute_changes, sort_by_upper_bound
from analysis.statistics.rates import compute_wilson_interval
from tests.fixtures.simulated_model import CONFUSION_MATRIX, compute_verdict_shares, simulate_audit

PERFECT_MODEL = ErrorModel(np.eye(3), np.zeros((3, 3, 1)))
# It expects half as many errors as CONFUSION_MATRIX makes.
OPTIMISTIC_PRIOR = ConfusionPrior.from_dirichlet(100 * (CONFUSION_MATRIX + np.eye(4)) / 2 + 0.25)
LARGE_SAMPLE_SIZE = 1e8
START_DATE, DAY_OFFSETS = date(2020, 5, 1), np.arange(-28, 28)
DAYS = [START_DATE + timedelta(int(offset)) for offset in DAY_OFFSETS]


@pytest.fixture
def _few_posterior_samples(monkeypatch):
    monkeypatch.setattr(error_models, "SAMPLE_COUNT", 200)


def correct_large_cell(error_model, verdict_shares):
    """Return the shares of the three classes, their lower bounds and their upper bounds, as (3, classes)."""
    corrected = correct_counts(verdict_shares[None, None, :3], [error_model], np.array([LARGE_SAMPLE_SIZE]))
    return np.array(corrected.compute_intervals())[:, 0]


def draw_confusion_matrix(prior, rng):
    return np.array([rng.dirichlet(row) for row in prior])


@given(st.integers(10, 10**6), st.floats(0, 1), st.integers(10, 10**6), st.floats(0, 1))
def test_unclustered_intervals_match_statsmodels(size_before, share_before, size_after, share_after):
    sizes = np.array([size_before, size_after])
    mask_counts = (sizes * [share_before, share_after]).round()
    bounds = compute_wilson_interval(mask_counts / sizes, sizes)
    assert np.array(bounds) == pytest.approx(
        np.array(proportion_confint(mask_counts, sizes, method="wilson")), abs=1e-9
    )

    counts = np.column_stack([mask_counts, [0, 0], sizes - mask_counts])[:, None, None]
    changes = compute_changes(counts, sizes[:, None], [PERFECT_MODEL])
    expected = confint_proportions_2indep(mask_counts[1], size_after, mask_counts[0], size_before, method="newcomb")
    assert (changes["change_low"][0], changes["change_high"][0]) == pytest.approx(expected, abs=1e-9)


def test_two_class_correction_matches_rogan_gladen_formula():
    sensitivity, specificity, raw_rate = 0.9, 0.95, 0.3
    response = np.array([[sensitivity, 0, 1 - sensitivity], [0, 1, 0], [1 - specificity, 0, specificity]])
    shares, _, _ = correct_large_cell(ErrorModel(response, np.zeros((3, 3, 1))), np.array([raw_rate, 0, 1 - raw_rate]))
    assert shares[0] == pytest.approx((raw_rate + specificity - 1) / (sensitivity + specificity - 1))


def test_small_noisy_row_does_not_rank_first():
    rates, sizes = np.array([5 / 12, 0.55, np.nan]), np.array([12, 10_000, np.nan])
    upper_bounds = compute_wilson_interval(rates, sizes)[1]
    table = pd.DataFrame(
        {"line": ["small", "large", "withheld"], "rate": rates, "corrected": rates, "rate_high": upper_bounds}
    )
    assert sort_by_upper_bound(table, "line")["line"].tolist() == ["large", "small", "withheld"]


def build_sources(*unmasked_rows):
    """Return a source for each of `unmasked_rows`, which are the verdict counts of the true class `none`."""
    other_rows = {"mask": [9, 0, 0, 0], "incorrect": [0, 9, 0, 0], "no_face": [0, 0, 0, 9]}
    return {index: other_rows | {"none": row} for index, row in enumerate(unmasked_rows)}


def sample_unmasked_rows(spread_sources):
    prior = ConfusionPrior.from_sources(build_sources([25, 25, 450, 0], [25, 25, 450, 0]), spread_sources)
    return prior.sample_matrices(np.random.default_rng(0), 20_000)[:, 2]


def test_spread_source_widens_the_prior_without_moving_its_mean():
    ordinary, widened = sample_unmasked_rows({}), sample_unmasked_rows(build_sources([150, 25, 325, 0]))
    assert (ordinary[:, 0].mean(), widened[:, 0].mean()) == pytest.approx((0.05, 0.05), abs=0.002)
    assert widened[:, 0].std() > 2 * ordinary[:, 0].std()


def test_source_that_confuses_incorrect_with_none_does_not_widen_false_mask_verdicts():
    ordinary, widened = sample_unmasked_rows({}), sample_unmasked_rows(build_sources([25, 200, 275, 0]))
    assert widened[:, 0].std() == pytest.approx(ordinary[:, 0].std(), rel=0.05)
    assert widened[:, 1].std() > 2 * ordinary[:, 1].std()


def test_unknown_model_gets_a_wider_prior_with_its_profile_mean():
    bundled_id = json.loads(CONFUSION_MATRIX_PATH.read_text())[0]["model_ids"][0]
    bundled, unknown = load_confusion_prior(bundled_id), load_confusion_prior("default-000000000000")
    assert unknown.mask_parameters == pytest.approx(bundled.mask_parameters / 4)


def test_odds_of_a_dirichlet_prior_are_ratios_of_its_parameters():
    parameters = 100 * CONFUSION_MATRIX + 0.25
    shapes, rates = ConfusionPrior.from_dirichlet(parameters).compute_odds_parameters()
    assert shapes == pytest.approx(parameters)
    assert rates == pytest.approx(np.tile(parameters.diagonal()[:, None], 4))


@pytest.mark.parametrize("true_rate", [0.02, 0.2, 0.6, 0.95])
def test_unaudited_correction_is_unbiased_and_covers_over_cameras_drawn_from_the_prior(true_rate):
    rng, prior = np.random.default_rng(0), 200 * CONFUSION_MATRIX + 0.25
    error_model = ErrorModel.from_prior(ConfusionPrior.from_dirichlet(prior), np.zeros(3))
    verdict_shares = np.array(
        [compute_verdict_shares(true_rate, draw_confusion_matrix(prior, rng)) for _ in range(2000)]
    )
    corrected = correct_counts(verdict_shares[:, None, :3], [error_model], np.full(2000, LARGE_SAMPLE_SIZE))
    true_shares = [true_rate, (1 - true_rate) / 4, (1 - true_rate) * 3 / 4]
    assert corrected.shares.mean(axis=0) == pytest.approx(true_shares, abs=0.002)
    _, lower_bounds, upper_bounds = corrected.compute_intervals()
    coverages = ((lower_bounds <= true_shares) & (true_shares <= upper_bounds)).mean(axis=0)
    assert coverages == pytest.approx([0.95] * 3, abs=0.02)


def test_raw_rate_below_the_prior_false_positive_rate_is_not_corrected_to_zero():
    verdict_counts = np.array([25_000, 60_000, 915_000])
    error_model = ErrorModel.from_prior(OPTIMISTIC_PRIOR, verdict_counts)
    assert 0.002 < correct_large_cell(error_model, verdict_counts)[0, 0] < 0.025


@pytest.mark.usefixtures("_few_posterior_samples")
def test_audit_overrules_an_optimistic_prior_and_covers_very_large_cells():
    rng, is_covered = np.random.default_rng(1), []
    for true_rate in (0.03, 0.3, 0.6, 0.95):
        models = [ErrorModel.from_audit(OPTIMISTIC_PRIOR, simulate_audit(true_rate, rng)) for _ in range(150)]
        intervals = np.array([correct_large_cell(model, compute_verdict_shares(true_rate))[:, 0] for model in models])
        assert intervals[:, 0].mean() == pytest.approx(true_rate, abs=0.005)
        is_covered += list((intervals[:, 1] <= true_rate) & (true_rate <= intervals[:, 2]))
    assert 0.93 <= np.mean(is_covered) <= 0.97


@pytest.mark.usefixtures("_few_posterior_samples")
def test_audit_at_70_percent_covers_a_true_rate_of_30_percent():
    rng = np.random.default_rng(1)
    models = [ErrorModel.from_audit(OPTIMISTIC_PRIOR, simulate_audit(0.7, rng)) for _ in range(300)]
    intervals = np.array([correct_large_cell(model, compute_verdict_shares(0.3))[:, 0] for model in models])
    # The audit has only about four false `mask` verdicts, so the wrong prior keeps more weight than at its own rate.
    assert intervals[:, 0].mean() == pytest.approx(0.3, abs=0.006)
    assert 0.93 <= np.mean((intervals[:, 1] <= 0.3) & (intervals[:, 2] >= 0.3)) <= 0.97


@pytest.mark.parametrize("true_rate", [0.03, 0.3, 0.95])
def test_large_audit_at_one_rate_corrects_other_rates(true_rate):
    results = simulate_audit(0.7, np.random.default_rng(2))
    joint_shares = CONFUSION_MATRIX * np.array([0.97 * 0.7, 0.97 * 0.075, 0.97 * 0.225, 0.03])[:, None]
    results["count"] = (20_000 * joint_shares / joint_shares.sum(axis=0)).T.ravel().round()
    error_model = ErrorModel.from_audit(OPTIMISTIC_PRIOR, results)
    assert correct_large_cell(error_model, compute_verdict_shares(true_rate))[0, 0] == pytest.approx(
        true_rate, abs=0.002
    )


def test_unsure_labels_widen_the_interval_without_moving_the_estimate():
    results = simulate_audit(0.6, np.random.default_rng(3))
    unsure_rows = results.drop_duplicates("verdict").assign(label="unsure", count=8)
    certain, uncertain = (
        correct_large_cell(ErrorModel.from_audit(OPTIMISTIC_PRIOR, rows), compute_verdict_shares(0.6))[:, 0]
        for rows in (results, pd.concat([results, unsure_rows]))
    )
    assert uncertain[0] == certain[0]
    assert uncertain[2] - uncertain[1] > 1.5 * (certain[2] - certain[1])


def test_change_under_one_model_is_far_more_certain_than_either_rate():
    error_model = ErrorModel.from_audit(OPTIMISTIC_PRIOR, simulate_audit(0.8, np.random.default_rng(3)))
    counts = np.array([compute_verdict_shares(rate)[None, None, :3] for rate in (0.8, 0.75)])
    changes = compute_changes(counts, np.full((2, 1), LARGE_SAMPLE_SIZE), [error_model])
    _, lower_bound, upper_bound = correct_large_cell(error_model, compute_verdict_shares(0.75))[:, 0]
    assert changes["corrected_change"][0] == pytest.approx(-0.05, abs=0.005)
    assert changes["corrected_change_high"] - changes["corrected_change_low"] < (upper_bound - lower_bound) / 4


def test_audit_applies_from_100_labels_at_any_rate_unless_the_model_is_no_better_than_chance():
    rng = np.random.default_rng(0)
    assert get_audit_status(simulate_audit(0.8, rng, 99)) == "too_few_labels"
    assert get_audit_status(simulate_audit(0.01, rng, 100)) == "applies"
    inverted_matrix = CONFUSION_MATRIX[[2, 1, 0, 3]]
    assert get_audit_status(simulate_audit(0.5, rng, 300, inverted_matrix)) == "uninformative"


@pytest.mark.parametrize("trend", [False, True])
@pytest.mark.parametrize("autocorrelation", [0, 0.5])
def test_planted_step_is_recovered_with_nominal_coverage(trend, autocorrelation):
    rng = np.random.default_rng(4)
    covariance = 0.01**2 * autocorrelation ** np.abs(DAY_OFFSETS[:, None] - DAY_OFFSETS)
    means = 0.7 - 0.04 * (DAY_OFFSETS % 7 > 4) + 0.001 * DAY_OFFSETS * trend + 0.05 * (DAY_OFFSETS >= 0)
    series = rng.multivariate_normal(means, covariance, 250, method="cholesky")
    shifts = [estimate_level_shift(pd.Series(values, DAYS), START_DATE, trend=trend) for values in series]
    assert np.mean([shift.estimate for shift in shifts]) == pytest.approx(0.05, abs=0.002)
    assert 0.02 <= np.mean([abs(shift.estimate - 0.05) > shift.margin for shift in shifts]) <= 0.08


def test_gradual_effect_is_the_mean_gap_from_the_earlier_trend():
    earlier_trend = 0.3 + 0.002 * DAY_OFFSETS
    effects = np.clip(0.1 * (DAY_OFFSETS + 1), 0, 0.4)  # 0.1, 0.2, 0.3, and then 0.4 for 25 days
    shift = estimate_level_shift(pd.Series(earlier_trend + effects, DAYS), START_DATE, trend=True)
    assert shift.estimate == pytest.approx(10.6 / 28)
    assert shift.counterfactual == pytest.approx(earlier_trend)


@given(st.lists(st.floats(0, 1), max_size=30))
def test_colour_breaks_ascend_within_the_unit_interval(rates):
    breaks = compute_colour_breaks(np.array(rates), np.array(rates[:3])).rate
    assert len(breaks) == 9
    assert (np.diff([0, *breaks, 1]) > 0).all()


def test_colour_breaks_resolve_low_rates():
    breaks = compute_colour_breaks(np.linspace(0, 0.1, 501), np.array([0.03, 0.08])).rate
    assert breaks == pytest.approx(np.arange(1, 10) / 100, abs=0.0021)


def test_colour_breaks_concentrate_where_most_of_the_history_lies():
    rates = np.concatenate([np.linspace(0.1, 0.3, 20), np.linspace(0.6, 0.95, 80)])
    assert sum(rate_break > 0.55 for rate_break in compute_colour_breaks(rates, rates[::10]).rate) >= 6
