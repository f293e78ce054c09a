"""The date range type, and a selection's dates."""

from datetime import date

from core.date_range import DateRange
from core.selection import Selection

LEAP_RANGE = DateRange(date(2020, 2, 28), date(2020, 3, 1))


def test_range_includes_both_ends():
    assert list(LEAP_RANGE) == [date(2020, 2, 28), date(2020, 2, 29), date(2020, 3, 1)]
    assert DateRange.ending_on(date(2020, 3, 1), 3) == LEAP_RANGE
    assert date(2020, 3, 1) in LEAP_RANGE
    assert date(2020, 3, 2) not in LEAP_RANGE


def test_intersection_of_disjoint_ranges_is_empty():
    assert list(LEAP_RANGE.intersect_with(LEAP_RANGE.shift_days(2))) == [date(2020, 3, 1)]
    assert len(LEAP_RANGE.intersect_with(LEAP_RANGE.shift_days(-9))) == 0


def test_selection_without_dates_is_unbounded():
    assert Selection().date_range.intersect_with(LEAP_RANGE) == LEAP_RANGE
    assert Selection(lines=("1",)).replace_dates(LEAP_RANGE) == Selection(
        LEAP_RANGE.start, LEAP_RANGE.end, lines=("1",)
    )
