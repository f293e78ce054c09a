"""Send each alert once on each channel."""

import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from analysis.alerts.channels import ChannelError, EmailChannel, PartialDeliveryError, WebhookChannel
from analysis.alerts.outbox import Alert, Outbox
from db.repositories.alerts import mark_alert_sent

type SendFunction = Callable[[Alert], None]

log = logging.getLogger("maskmap")


def _log_alert(alert: Alert) -> None:
    log.warning("%s\n%s", alert.subject, alert.text)


@dataclass
class AlertSender:
    outbox: Outbox
    webhook_url: str | None = field(repr=False)
    smtp_url: str | None = field(repr=False)
    recipients: str
    ca_path: Path | None = None

    def get_remote_channels(self) -> dict[str, SendFunction]:
        """Return the send function of each configured channel, by the name that prefixes its stored keys."""
        channels: dict[str, SendFunction] = {}
        if self.webhook_url:
            channels["webhook"] = WebhookChannel(self.webhook_url, self.ca_path).send_alert
        if self.smtp_url and self.recipients:
            channels["email"] = EmailChannel(self.smtp_url, self.recipients, self.ca_path).send_alert
        return channels

    def send_alerts(self, engine: Engine | None, alerts: Iterable[Alert]) -> bool:
        """Queue `alerts`, then send all that are pending. Return False if any is still pending.

        `engine`, if it is reachable, prevents schedulers on other machines from sending the same alert.
        """
        channels = {"log": _log_alert, **self.get_remote_channels()}
        with self.outbox.hold_lock():
            for alert in alerts:
                if not self._is_delivered(alert, channels):
                    self.outbox.add_alert(alert)
            pending_alerts = self.outbox.get_pending()
            for channel_name, send_alert in channels.items():
                self._send_on_channel(engine, pending_alerts, channel_name, send_alert)
            delivered_alerts = [alert for alert in pending_alerts if self._is_delivered(alert, channels)]
            for alert in delivered_alerts:
                self.outbox.remove_alert(alert)
        return len(delivered_alerts) == len(pending_alerts)

    def _is_delivered(self, alert: Alert, channel_names: Iterable[str]) -> bool:
        return all(self.outbox.is_sent(f"{name} {alert.key}") for name in channel_names)

    def _send_on_channel(
        self, engine: Engine | None, alerts: list[Alert], channel_name: str, send_alert: SendFunction
    ) -> None:
        for alert in alerts:
            key = f"{channel_name} {alert.key}"
            try:
                if not self.outbox.is_sent(key):
                    self._send_once(engine, key, alert, send_alert)
            except ChannelError as error:
                log.warning("Could not send an alert by %s (%s). It stays pending.", channel_name, error)
                if error.is_unavailable:
                    return

    def _send_once(self, engine: Engine | None, key: str, alert: Alert, send_alert: SendFunction) -> None:
        """Send `alert` unless the database already has `key`. The key is committed only after sending succeeds."""
        with suppress(DBAPIError), ExitStack() as transaction:
            is_new = True
            if engine:
                with suppress(DBAPIError):
                    is_new = mark_alert_sent(transaction.enter_context(engine.begin()), key)
            try:
                if is_new:
                    send_alert(alert)
            except PartialDeliveryError as error:  # a retry would repeat the alert for the other recipients
                log.error("The alert %r did not reach every recipient: %s.", alert.subject, error)
            self.outbox.mark_sent(key)
