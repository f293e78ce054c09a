"""The interface through which the daily job reports its outcomes."""

from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Protocol

from core.progress import ProgressCallback
from etl.run_summary import RunSummary
from etl.scheduling.inbox import SkippedEntry


class JobListener(Protocol):
    """Receives the job's outcomes, to print them and to send alerts."""

    def show_progress(self, title: str) -> AbstractContextManager[ProgressCallback]: ...

    def report_run(self, summary: RunSummary, crashed_photos: list[str]) -> None: ...

    def report_delivery_failure(self, path: Path, error: Exception, signature: str | None) -> None: ...

    def report_skipped(self, entries: list[SkippedEntry]) -> None: ...

    def report_job_failure(self, error: Exception) -> None: ...

    def report_job_success(self, due_day: date | None) -> bool:
        """Report on the counts, which should reach `due_day`. Return False if an alert is still undelivered."""
