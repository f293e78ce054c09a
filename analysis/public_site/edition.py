"""The figures that may be published. Pages and data files are built from an `Edition` alone, which holds no count.

docs/public-site.md gives the reason for each rule.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from analysis import disclosure_control
from analysis.rate_repository import RateRepository
from analysis.statistics.error_models import ErrorModel
from analysis.statistics.misclassification_correction import correct_counts
from analysis.statistics.standardisation import DAY_TYPES, get_day_type_index
from core.date_range import DateRange
from core.enums import MASK_CLASSES
from core.errors import UsageError
from core.selection import Selection
from db.access import users
from db.repositories import line_service

PERIOD_DAYS = 28
MIN_JUDGED_COUNT = 100
ROUNDING_STEP = 5  # percentage points
MIN_PERCENT, MAX_PERCENT = ROUNDING_STEP, 100 - ROUNDING_STEP  # 0 or 100 would disclose every passenger's verdict
HOURS = range(24)

type Percent = int | None  # None if it is withheld


@dataclass(frozen=True)
class LineRates:
    name: str
    long_name: str
    overall: Percent
    by_day_type: Sequence[Percent]  # in the order of DAY_TYPES
    by_hour: Sequence[Sequence[Percent]]  # by hour, then by day type


@dataclass(frozen=True)
class Edition:
    period: DateRange
    lines: Sequence[LineRates]  # in natural order of their names
    min_judged_count: int
    is_simulated: bool


def compute_edition(repository: RateRepository) -> Edition:
    """Return the publishable rates of the latest period. `repository` must have exact counts."""
    metadata = repository.city_metadata
    if metadata.earliest_day is None or metadata.latest_day is None:
        raise UsageError("No day has been counted, so there is nothing to publish. Run `maskmap run` first.")
    period = choose_period(metadata.earliest_day, metadata.latest_day)
    with repository.engine.connect() as connection:
        noise_key = users.fetch_noise_key(connection)
        retirement_days = line_service.fetch_retirement_days(connection)
    names = sorted(metadata.line_names, key=_get_natural_sort_key)
    counts, error_models = _query_counts(repository, period, names)
    min_judged_count = max(MIN_JUDGED_COUNT, repository.min_judged_count)
    overall, by_day_type, by_hour = compute_percents(counts, error_models, min_judged_count, noise_key)

    routed_names = repository.get_geometries("line", metadata.city.boundary_version).index
    lines = []
    for index, name in enumerate(names):
        line = LineRates(name, metadata.line_names[name], overall[index], by_day_type[index], by_hour[index])
        is_in_feed = bool(line.long_name) or name in routed_names  # or else it may be one event's misspelling
        if line.overall is not None or (is_in_feed and retirement_days.get(name, date.max) > period.end):
            lines.append(line)
    return Edition(period, lines, min_judged_count, metadata.city.simulated)


def choose_period(earliest_day: date, latest_day: date) -> DateRange:
    """Return the four weeks up to the latest Sunday or, before the city's first Sunday, its days so far."""
    sunday = latest_day - timedelta(days=latest_day.isoweekday() % 7)
    weeks = DateRange.ending_on(sunday if sunday >= earliest_day else latest_day, PERIOD_DAYS)
    return weeks.intersect_with(DateRange(earliest_day, latest_day))


def compute_percents(
    counts: np.ndarray, error_models: Sequence[ErrorModel], min_judged_count: int, noise_key: bytes
) -> list[list]:
    """Return nested lists of `Percent`: by line; by line and day type; and by line, hour and day type.

    `counts` has the shape (lines, hours, day types, error models, verdicts).
    """
    day_type_counts = _sum_without_small_remainder(counts.swapaxes(1, 2), min_judged_count)
    line_counts = _sum_without_small_remainder(day_type_counts, min_judged_count)
    return [
        _estimate_percents(cells, error_models, min_judged_count, noise_key)
        for cells in (line_counts, day_type_counts, counts)
    ]


def _sum_without_small_remainder(counts: np.ndarray, min_judged_count: int) -> np.ndarray:
    """Sum `counts` (..., parts, error models, verdicts) over the parts, such that no difference is a small cell.

    The withheld parts are left out of a sum that has a published part, unless they are large enough together.
    """
    judged_counts = counts.sum(axis=(-2, -1))
    is_published = judged_counts >= min_judged_count
    is_remainder_large = judged_counts.sum(axis=-1, where=~is_published, keepdims=True) >= min_judged_count
    is_included = is_published | is_remainder_large | ~is_published.any(axis=-1, keepdims=True)
    sums: np.ndarray = counts.sum(axis=-3, where=is_included[..., None, None])
    return sums


def _estimate_percents(
    counts: np.ndarray, error_models: Sequence[ErrorModel], min_judged_count: int, noise_key: bytes
) -> list:
    """Perturb, correct and round each large cell of `counts` (..., error models, verdicts)."""
    is_published = counts.sum(axis=(-2, -1)) >= min_judged_count
    rows = counts[is_published].reshape(-1, len(MASK_CLASSES))
    columns = {"events": rows.sum(axis=1), **dict(zip(MASK_CLASSES, rows.T, strict=True))}
    noisy_columns = disclosure_control.perturb_counts(columns, noise_key)
    noisy_counts = np.column_stack([noisy_columns[verdict] for verdict in MASK_CLASSES])
    noisy_counts = noisy_counts.reshape(-1, len(error_models), len(MASK_CLASSES)) + 1e-9
    rates = correct_counts(noisy_counts, error_models, noisy_counts.sum(axis=(1, 2))).shares[:, 0]
    rounded_percents = np.rint(100 * rates / ROUNDING_STEP).astype(int) * ROUNDING_STEP
    percents = np.full(is_published.shape, None)
    percents[is_published] = rounded_percents.clip(MIN_PERCENT, MAX_PERCENT).tolist()
    return list(percents.tolist())


def _query_counts(
    repository: RateRepository, period: DateRange, line_names: Sequence[str]
) -> tuple[np.ndarray, list[ErrorModel]]:
    """Return the counts that `compute_percents` takes, and their error models."""
    metadata = repository.city_metadata
    selection = Selection().replace_dates(period)
    with metadata.count_reader.open_snapshot() as snapshot:
        days_by_model = metadata.group_days_by_error_model(snapshot.source.list_days(selection))
        day_groups = [
            [day for day in model_days if get_day_type_index(day) == day_type_index]
            for day_type_index in range(len(DAY_TYPES))
            for model_days in days_by_model.values()
        ]
        strata = snapshot.query_strata(selection, ["line"], hourly=True, day_groups=day_groups)
        labels = snapshot.get_labels("line", strata.keys["line"])
    index_by_name = {name: index for index, name in enumerate(line_names)}
    counts = np.zeros((len(line_names), len(HOURS), len(DAY_TYPES), len(days_by_model), len(MASK_CLASSES)), int)
    for name, day_group, hourly_counts in zip(labels, strata.keys["day_group"], strata.counts, strict=True):
        if name in index_by_name:
            day_type_index, model_index = divmod(day_group, len(days_by_model))
            counts[index_by_name[name], :, day_type_index, model_index] = hourly_counts
    return counts, list(days_by_model)


def _get_natural_sort_key(name: str) -> tuple[str, str]:
    """Order `2` before `10`."""
    return re.sub(r"[0-9]+", lambda match: match[0].zfill(12), name.casefold()), name
