"""Turn the daily job's outcomes into alerts."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Engine

from analysis.alerts.notifications import AlertSender
from analysis.alerts.outbox import Alert, Outbox
from core.errors import describe_error
from core.i18n.translator import TRANSLATORS, Translator, get_translator, gettext_noop
from core.settings import Settings, get_secret_value
from etl.errors import is_permanent
from etl.scheduling.inbox import SkippedEntry

if TYPE_CHECKING:
    from analysis.reports.mailing import MailingFailure
    from etl.run_summary import RunSummary

MAX_REJECTED_SHARE = 0.05  # rejected rows per event; every real delivery has a few
MAX_UNREADABLE_SHARE = 0.2
MAX_LISTED_FILES = 30


def _create_alert(kind: str, identity: object, subject: str, text: str) -> Alert:
    """Return an alert that is sent once for each `identity`. Bytes of file names that are not UTF-8 are escaped."""
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()
    return Alert(f"{kind} {digest}", f"maskmap: {subject}", text.encode(errors="backslashreplace").decode())


def _get_cause(error: Exception) -> str:
    """Return the message of `error` without what differs between retries, such as process ids and times."""
    return re.sub(r"\d+", "", describe_error(error).partition("\n")[0])


def _format_list(items: list[str], t: Translator) -> str:
    omitted_count = len(items) - MAX_LISTED_FILES
    lines = items[:MAX_LISTED_FILES]
    if omitted_count > 0:
        lines.append(t("and {count} more", count=t.format_number(omitted_count)))
    return "\n".join(lines)


def describe_losses(
    summary: RunSummary, crashed_photos: list[str], rejects_path: Path, t: Translator = TRANSLATORS["en"]
) -> list[str]:
    """Return a sentence for each way in which a successful run lost enough data to need attention."""
    losses = []

    def add_loss(template: str, count: int, **values: object) -> None:
        losses.append(t(template, count=t.format_number(count), total=t.format_number(summary.events), **values))

    rejected_count = len(summary.rejects)
    unreadable_count = summary.verdict_counts["unreadable"]
    if not summary.is_repeat and not summary.events:
        losses.append(t("The delivery has no events."))
    if not summary.is_repeat and rejected_count > MAX_REJECTED_SHARE * summary.events:
        template = gettext_noop("Rejected rows: {count}, beside {total} events. See {path}.")
        add_loss(template, rejected_count, path=rejects_path)
    if not summary.is_repeat and summary.sealed:
        template = gettext_noop(
            "Events left out because their day is sealed: {count} of {total}, on {days}. "
            "`maskmap run --replace DAY` replaces such a day."
        )
        add_loss(template, summary.sealed, days=", ".join(map(str, summary.sealed_days)))
    if unreadable_count > MAX_UNREADABLE_SHARE * summary.events:
        add_loss(gettext_noop("Events with no readable photo: {count} of {total}."), unreadable_count)
    if summary.unclassifiable_cameras:
        template = gettext_noop(
            "Cameras excluded because the models cannot classify their photos: {cameras}. Inspect them; "
            "`maskmap exclude VEHICLE --from DAY --undo` counts one anyway."
        )
        losses.append(t(template, cameras=summary.format_unclassifiable_cameras()))
    if crashed_photos:
        heading = t("Photos skipped for crashing a worker: {count}.", count=t.format_number(len(crashed_photos)))
        losses.append(f"{heading}\n{_format_list(crashed_photos, t)}")
    return losses


@dataclass
class Notifier:
    alert_sender: AlertSender
    engine: Engine | None = None
    translator: Translator = TRANSLATORS["en"]

    @property
    def _success_file(self) -> Path:
        return self.alert_sender.outbox.directory / "last_success"

    def send_alerts(self, alerts: Iterable[Alert] = ()) -> bool:
        """Send `alerts` and any that are pending. Return False if some are still pending."""
        return self.alert_sender.send_alerts(self.engine, alerts)

    def record_job_success(self) -> None:
        """Record that the job completed, so that a failure with an earlier cause counts as new."""
        with suppress(OSError):
            self._success_file.touch()

    def report_job_failure(self, error: Exception) -> None:
        """Alert once a day for each cause, for as long as the job keeps failing."""
        last_success = self._success_file.stat().st_mtime_ns if self._success_file.exists() else None
        identity = (last_success, date.today(), _get_cause(error))
        subject = self.translator("the job failed on {day}", day=date.today())
        self._send_failure(_create_alert("job", identity, subject, describe_error(error)))

    def report_delivery_failure(self, path: Path, error: Exception, signature: str | None) -> None:
        """Alert once for each cause: for each `signature` of an invalid delivery, and otherwise for each day."""
        occurrence = signature if signature is not None and is_permanent(error) else date.today()
        identity = (str(path.absolute()), occurrence, _get_cause(error))
        text = f"{path}\n{describe_error(error)}"
        self._send_failure(
            _create_alert("failed", identity, self.translator("{name} failed", name=repr(path.name)), text)
        )

    def report_mailing_failure(self, failure: MailingFailure, description: str) -> None:
        """Alert once for each edition that could not be mailed."""
        subject = self.translator("the report for {address} was not mailed", address=failure.subscription.address)
        identity = (failure.subscription.id, failure.edition_day)
        self._send_failure(_create_alert("report", identity, subject, description))

    def _send_failure(self, alert: Alert) -> None:
        self.alert_sender.outbox.mark_sent(f"log {alert.key}")  # the command prints its failures itself
        self.send_alerts([alert])

    def report_losses(self, summary: RunSummary, losses: list[str]) -> None:
        if losses:
            subject = self.translator("{name} was not counted in full", name=repr(summary.path.name))
            text = "\n".join([str(summary.path), *losses])
            self.send_alerts([_create_alert("losses", (summary.delivery_id, losses), subject, text)])

    def report_skipped(self, entries: list[SkippedEntry]) -> None:
        """Send one alert that lists the `entries` that have not been reported before."""
        outbox = self.alert_sender.outbox
        new_lines = {}
        for entry in entries:
            line = f"{entry.path.absolute()}: {entry.reason}."
            if not outbox.is_sent(key := f"{line} {entry.signature}"):
                new_lines[key] = line
        if new_lines:
            text = _format_list(list(new_lines.values()), self.translator)
            subject = self.translator("inbox entries were skipped")
            self.send_alerts([_create_alert("skipped", list(new_lines), subject, text)])
        for key in new_lines:
            outbox.mark_sent(key)


def create_notifier(settings: Settings, engine: Engine | None = None) -> Notifier:
    outbox = Outbox(settings.data_directory / "alerts")
    alert_sender = AlertSender(
        outbox,
        get_secret_value(settings.webhook_url),
        get_secret_value(settings.smtp_url),
        settings.alert_recipients,
        settings.alert_ca_path,
    )
    return Notifier(alert_sender, engine, get_translator(settings.language))
