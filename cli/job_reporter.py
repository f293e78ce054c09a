"""Connect the daily job to the terminal, the alerts and the mailed reports, for `run` and `schedule`."""

from contextlib import AbstractContextManager
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from cli import dependencies
from cli.alerting import create_notifier, describe_losses
from cli.console import print_stderr, report_rejects, show_progress
from core.errors import describe_error
from core.progress import ProgressCallback
from core.settings import Settings
from etl.delivery.identity import RetractedDeliveryError
from etl.run_summary import RunSummary
from etl.scheduling.daily_job import DailyJob
from etl.scheduling.inbox import SkippedEntry

if TYPE_CHECKING:
    from analysis.rate_repository import RateRepositoryProvider


class JobReporter:
    """The `JobListener` of the commands, with its `job`. `has_failed` gives their exit code."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings
        self.has_failed = False
        self.notifier = create_notifier(settings, engine)
        self.job = DailyJob(engine, settings, dependencies.build_input_options(settings), listener=self)

    def show_progress(self, title: str) -> AbstractContextManager[ProgressCallback]:
        return show_progress(title)

    def report_run(self, summary: RunSummary, crashed_photos: list[str]) -> None:
        print(f"{summary.path}\n{summary}", flush=True)
        rejects_path = self.settings.rejects_directory / f"{summary.delivery_id}-{summary.path.name[:50]}.csv"
        losses = describe_losses(summary, crashed_photos, rejects_path, self.notifier.translator)
        self.notifier.report_losses(summary, losses)
        if len(summary.rejects):
            rejects_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            report_rejects(summary.rejects, rejects_path)

    def report_delivery_failure(self, path: Path, error: Exception, signature: str | None) -> None:
        message = describe_error(error)
        print_stderr(f"maskmap: {message}" if str(path) in message else f"maskmap: {path}: {message}")
        self.has_failed = True
        if not isinstance(error, RetractedDeliveryError):
            self.notifier.report_delivery_failure(path, error, signature)

    def report_skipped(self, entries: list[SkippedEntry]) -> None:
        self.notifier.report_skipped(entries)

    def report_job_failure(self, error: Exception) -> None:
        self.has_failed = True
        print_stderr(f"maskmap: {describe_error(error)}")
        self.notifier.report_job_failure(error)

    def report_job_success(self, due_day: date | None) -> bool:
        """Send the alerts and, for the scheduler, which gives `due_day`, the reports and site. False means retry."""
        alerts = []
        if due_day or self.notifier.alert_sender.get_remote_channels():
            from analysis.alerts.alert_rules import collect_alerts

            rate_repository = self._provider.get_current()
            alerts = list(collect_alerts(rate_repository, due_day, self.notifier.translator))
        is_complete = self.notifier.send_alerts(alerts)
        if due_day:
            is_complete &= self.mail_reports(due_day + timedelta(days=1))
            if self.settings.publish_directory:
                from cli.site_publishing import refresh_public_site

                refresh_public_site(self.engine, self.settings, self.settings.publish_directory)
        self.notifier.record_job_success()
        return is_complete

    def mail_reports(self, today: date) -> bool:
        """Mail the reports that are due. Return False if one should be retried soon."""
        from analysis.reports.mailing import ReportMailer

        alert_sender = self.notifier.alert_sender
        default_sender = alert_sender.recipients.partition(",")[0]
        mailer = ReportMailer(
            self._provider, alert_sender.outbox, alert_sender.smtp_url, default_sender, alert_sender.ca_path
        )
        failures = mailer.send_due_reports(today)
        for failure in failures:
            subscription = failure.subscription
            description = self.notifier.translator(
                "The report of {day} for subscription {number} ({address}) is still due. Cause: {cause}",
                day=failure.edition_day,
                number=subscription.id,
                address=subscription.address,
                cause=failure.cause,
            )
            self.has_failed = True
            print_stderr(f"maskmap: {description}")
            self.notifier.report_mailing_failure(failure, description)
        return all(failure.is_permanent for failure in failures)

    @cached_property
    def _provider(self) -> RateRepositoryProvider:
        """Shared by the alerts and the reports, so that the city's metadata is read once for each publish."""
        from analysis.rate_repository import RateRepositoryProvider

        return RateRepositoryProvider(self.engine, self.settings.min_judged_count, self.settings.target_rate)
