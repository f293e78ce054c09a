"""The filter on events that drives the pages, their URLs, REST and the export."""

from dataclasses import dataclass, replace
from datetime import date

from core.date_range import DateRange


@dataclass(frozen=True)
class Selection:
    """A field at its default filters nothing. Date and hour ranges include both ends.

    Queries filter on `lines` and `regions` alone: `analysis.name_resolution.narrow_selection` expands `operators`,
    `groups` and `districts` into them.
    """

    start_date: date | None = None
    end_date: date | None = None
    hours: tuple[int, int] = (0, 23)  # (22, 4) wraps around midnight
    weekdays: tuple[int, ...] = ()  # ISO: Monday is 1
    lines: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    stop_ids: tuple[int, ...] = ()  # set by team allocation only, never from a request
    districts: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    implied_lines: tuple[str, ...] = ()  # all lines that match `operators` and `groups`
    implied_regions: tuple[str, ...] = ()  # all regions of `districts`

    @property
    def named_lines(self) -> tuple[str, ...]:
        """`lines`, unless `operators` and `groups` already imply them."""
        return () if self.lines == self.implied_lines else self.lines

    @property
    def named_regions(self) -> tuple[str, ...]:
        """`regions`, unless `districts` already implies them."""
        return () if self.regions == self.implied_regions else self.regions

    def without_scope(self) -> Selection:
        """Return the selection of the whole city at the same dates, hours and weekdays."""
        return Selection(self.start_date, self.end_date, self.hours, self.weekdays)

    @property
    def date_range(self) -> DateRange:
        """The selected dates. An unbounded end is `date.min` or `date.max`."""
        return DateRange(self.start_date or date.min, self.end_date or date.max)

    def replace_dates(self, date_range: DateRange) -> Selection:
        return replace(self, start_date=date_range.start, end_date=date_range.end)

    def contains_day(self, day: date) -> bool:
        if self.weekdays and day.isoweekday() not in self.weekdays:
            return False
        return (self.start_date or day) <= day <= (self.end_date or day)

    @property
    def hour_ranges(self) -> list[tuple[int, int]]:
        """`hours` as one or two ascending ranges, split at midnight."""
        start_hour, end_hour = self.hours
        if start_hour <= end_hour:
            return [(start_hour, end_hour)]
        return [(start_hour, 23), (0, end_hour)]

    @property
    def selected_hours(self) -> list[int]:
        return [hour for start_hour, end_hour in self.hour_ranges for hour in range(start_hour, end_hour + 1)]
