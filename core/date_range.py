"""A closed range of calendar days."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self


@dataclass(frozen=True, order=True)
class DateRange:
    """The days from `start` to `end`, both included. It is empty if `end` precedes `start`."""

    start: date
    end: date

    @classmethod
    def ending_on(cls, end: date, day_count: int) -> Self:
        """Return the `day_count` days whose last is `end`."""
        return cls(end - timedelta(days=day_count - 1), end)

    def __len__(self) -> int:
        return max(0, (self.end - self.start).days + 1)

    def __iter__(self) -> Iterator[date]:
        return (self.start + timedelta(days=offset) for offset in range(len(self)))

    def __contains__(self, day: date) -> bool:
        return self.start <= day <= self.end

    def __str__(self) -> str:
        return str(self.start) if self.start == self.end else f"{self.start} to {self.end}"

    def shift_days(self, day_count: int) -> DateRange:
        """Return the range `day_count` days later, or earlier if it is negative."""
        offset = timedelta(days=day_count)
        return DateRange(self.start + offset, self.end + offset)

    def intersect_with(self, other: DateRange) -> DateRange:
        """Return the days that are in both ranges."""
        return DateRange(max(self.start, other.start), min(self.end, other.end))
