"""Mail each subscription's report once a week.

An edition is the report of one subscription for one due day. Its delivery is recorded twice: in a local file as soon
as the server accepts it, which survives a lost database connection; and in the subscription's row, which is locked
meanwhile, so that two schedulers cannot both send it.
"""

import hashlib
import logging
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from email.message import EmailMessage
from functools import partial
from pathlib import Path
from urllib.parse import parse_qs

from analysis.alerts.channels import ChannelError, EmailChannel
from analysis.alerts.outbox import Outbox
from analysis.errors import SelectionError
from analysis.rate_repository import RateRepositoryProvider
from analysis.reports.briefing import build_briefing
from analysis.reports.document import Briefing
from analysis.reports.report_service import MEDIA_TYPES, create_report_context, write_report
from core.errors import describe_error
from core.i18n.translator import get_translator
from db.connection import CONNECTION_ERRORS
from db.repositories import subscriptions
from db.repositories.subscriptions import Subscription

log = logging.getLogger("maskmap")


@dataclass(frozen=True)
class MailingFailure:
    subscription: Subscription
    edition_day: date
    cause: str
    is_permanent: bool  # retrying soon would not help


def get_edition_day(weekday: int, today: date) -> date:
    """Return the latest day, up to `today`, that has the ISO `weekday`."""
    return today - timedelta(days=(today.isoweekday() - weekday) % 7)


@dataclass(frozen=True)
class ReportMailer:
    provider: RateRepositoryProvider
    outbox: Outbox
    smtp_url: str | None = field(repr=False)
    default_sender: str = ""
    ca_path: Path | None = None

    def send_due_reports(self, today: date) -> list[MailingFailure]:
        """Send the latest edition of each subscription that is due on or before `today`. A failed one stays due."""
        engine = self.provider.engine
        with engine.connect() as connection:
            due_subscriptions = [
                item for item in subscriptions.fetch_subscriptions(connection) if item.next_day <= today
            ]
        failures = []
        outage: ChannelError | None = None
        for subscription in due_subscriptions:
            edition_day = get_edition_day(subscription.weekday, today)
            try:
                if outage:  # each attempt would wait for the timeout
                    raise outage
                self._send_once(subscription, edition_day)
            except CONNECTION_ERRORS:
                raise
            except Exception as error:  # one subscription's failure must not block the others
                if isinstance(error, ChannelError) and error.is_unavailable:
                    outage = error
                is_permanent = isinstance(error, SelectionError) or (
                    isinstance(error, ChannelError) and error.is_permanent
                )
                failures.append(MailingFailure(subscription, edition_day, describe_error(error), is_permanent))
                with engine.begin() as connection:
                    subscriptions.record_failure(connection, subscription.id, describe_error(error))
        return failures

    def _send_once(self, subscription: Subscription, edition_day: date) -> None:
        if not self.smtp_url:
            raise ChannelError("MASKMAP_SMTP_URL is not set", is_permanent=True)
        channel = EmailChannel(self.smtp_url, subscription.address, self.ca_path, self.default_sender)
        identity = (subscription.id, subscription.address, subscription.query, subscription.file_format, edition_day)
        key = "report-" + hashlib.sha256(" ".join(map(str, identity)).encode()).hexdigest()[:24]
        message = self._build_message(channel, subscription, edition_day, key)
        with self.provider.engine.begin() as connection:
            if not subscriptions.lock_if_due(connection, subscription.id, edition_day):
                return
            if not self.outbox.is_sent(key):
                self.outbox.create_directory()
                channel.send_message(message, on_accepted=partial(self.outbox.mark_sent, key))
                log.info("Mailed the report of %s to %s.", edition_day, subscription.address)
            subscriptions.record_delivery(connection, subscription.id, edition_day)

    def _build_message(
        self, channel: EmailChannel, subscription: Subscription, edition_day: date, key: str
    ) -> EmailMessage:
        briefing = self._build_edition(subscription, edition_day)
        t = get_translator(briefing.language)
        subject = f"{briefing.title} · {t.format_date(edition_day)}"
        if briefing.simulation_notice:
            subject = f"[{t('Simulated data')}] {subject}"
        paragraphs = [
            briefing.simulation_notice,
            f"{briefing.title}\n{briefing.scope}",
            briefing.summary,
            *briefing.warnings,
            t("The full report is attached."),
            t(
                "You receive this report every week. To stop it, ask whoever runs maskmap "
                "to remove subscription {number}.",
                number=subscription.id,
            ),
        ]
        message = channel.build_message(subject, "\n\n".join(filter(None, paragraphs)), key)
        file_format = subscription.file_format
        main_type, subtype = MEDIA_TYPES[file_format].split("/")
        content = write_report(briefing, file_format)
        message.add_attachment(content, main_type, subtype, filename=f"{briefing.file_stem}.{file_format}")
        return message

    def _build_edition(self, subscription: Subscription, edition_day: date) -> Briefing:
        """Return a viewer's briefing that ends on the day before `edition_day`, or on the latest day with data."""
        repository = self.provider.get_current(perturbed=True)
        expected_day = edition_day - timedelta(days=1)
        end_date = min(expected_day, repository.city_metadata.latest_day or expected_day)
        context = create_report_context(repository, parse_qs(subscription.query) | {"to": [str(end_date)]})
        briefing = build_briefing(context)
        if end_date == expected_day:
            return briefing
        t = context.translator
        warning = t("No data have arrived for the days after {day}.", day=t.format_date(end_date))
        return replace(briefing, warnings=[warning, *briefing.warnings])
