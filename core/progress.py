"""The callback through which a long operation reports its progress."""

from collections.abc import Callable

ProgressCallback = Callable[[int, int], None]  # (completed_count, total_count)
