"""When the daily job runs, and which day it expects."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import NoReturn
from zoneinfo import ZoneInfo

from apscheduler.schedulers.background import BackgroundScheduler

RETRY_INTERVAL = timedelta(minutes=15)
UPLOAD_GRACE_PERIOD = timedelta(hours=6)


@dataclass(frozen=True)
class DailySchedule:
    run_time: time  # local
    timezone: str

    def run_forever(self, run_job: Callable[[], bool]) -> NoReturn:
        """Call `run_job` now and then daily; also after RETRY_INTERVAL whenever it returns False.

        The job runs on this thread, where a signal can interrupt it. The scheduler's thread only sets an event.
        """
        is_due = threading.Event()
        scheduler = BackgroundScheduler(timezone=self.timezone)
        # By default a job that is a second late, as after a suspend, would be dropped.
        scheduler.add_job(
            is_due.set, "cron", hour=self.run_time.hour, minute=self.run_time.minute, misfire_grace_time=None
        )
        scheduler.start()
        while True:
            is_due.clear()
            is_complete = run_job()
            is_due.wait(timeout=None if is_complete else RETRY_INTERVAL.total_seconds())

    def get_due_day(self, now: datetime, *, is_uploading: bool = False) -> date:
        """Return the latest day that should have been run by `now`. An upload in progress gets UPLOAD_GRACE_PERIOD."""
        delay = timedelta(days=1, hours=self.run_time.hour, minutes=self.run_time.minute)
        if is_uploading:
            delay += UPLOAD_GRACE_PERIOD
        return (now.astimezone(ZoneInfo(self.timezone)) - delay).date()
