"""Deliver one alert to a webhook or a chat service, or one message to an SMTP server."""

import logging
import smtplib
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, unquote, urlsplit

from analysis.alerts.outbox import Alert
from core.errors import MaskmapError

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT_SECONDS = 20
# Discord, Google Chat and Teams reject the generic JSON body, so Apprise formats the messages to these domains.
CHAT_DOMAINS = ("discord.com", "discordapp.com", "chat.googleapis.com", "logic.azure.com", "api.powerplatform.com")


class ChannelError(MaskmapError):
    """A delivery failed. The message never contains the channel's URL, which holds a secret."""

    def __init__(self, cause: str, *, is_unavailable: bool = False, is_permanent: bool = False) -> None:
        super().__init__(cause)
        self.is_unavailable = is_unavailable  # other alerts would fail too, or would exceed a rate limit
        self.is_permanent = is_permanent  # an SMTP 5xx reply: retrying soon would not help


class PartialDeliveryError(ChannelError):
    """Some recipients accepted an email and others refused it."""


def _create_tls_context(ca_path: Path | None) -> ssl.SSLContext:
    """Return a context that trusts the public and the system's certificate authorities, and those in `ca_path`."""
    import httpx  # slow to import, and a run with no alert does not need it

    context = httpx.create_ssl_context()
    context.load_default_certs()
    if ca_path:
        context.load_verify_locations(ca_path)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many private authorities omit extensions of RFC 5280
    return context


def _describe_failure(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"invalid certificate: {cause.verify_message}; for a private authority, set MASKMAP_ALERT_CA"
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, smtplib.SMTPResponseException):
        return f"SMTP {error.smtp_code}"
    return type(error).__name__


@dataclass(frozen=True)
class WebhookChannel:
    url: str = field(repr=False)
    ca_path: Path | None = None

    def send_alert(self, alert: Alert) -> None:
        import httpx

        try:
            if apprise_client := self.create_apprise_client():
                if not apprise_client.notify(alert.text, alert.subject, body_format="text"):
                    raise ChannelError("the service is unreachable, or rejected the message")
            else:
                self._post_json(alert)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            is_unavailable = isinstance(error, httpx.TransportError)
            raise ChannelError(_describe_failure(error), is_unavailable=is_unavailable) from None

    def create_apprise_client(self) -> Apprise | None:
        """Return a client for a chat service's webhook or an Apprise URL, and None for a generic webhook."""
        url = urlsplit(self.url)
        is_chat_webhook = any(f".{url.hostname}".endswith(f".{domain}") for domain in CHAT_DOMAINS)
        is_http = url.scheme in ("http", "https")
        if is_http and not is_chat_webhook:
            return None
        from apprise import Apprise, AppriseAsset, OverflowMode

        logging.getLogger("apprise").disabled = True  # its messages may contain the URL
        client = Apprise(asset=AppriseAsset(app_id="maskmap", app_desc="maskmap", image_url_mask="", image_url_logo=""))
        if client.add(self.url):
            for service in client:
                service.overflow_mode = OverflowMode.SPLIT  # Discord rejects more than 2,000 characters
            return client
        if is_http:
            return None
        raise ChannelError("MASKMAP_WEBHOOK_URL is neither an HTTP URL nor a valid Apprise URL", is_unavailable=True)

    def _post_json(self, alert: Alert) -> None:
        import httpx

        body = {"subject": alert.subject, "text": f"{alert.subject}\n{alert.text}"}
        response = httpx.post(self.url, json=body, timeout=TIMEOUT_SECONDS, verify=_create_tls_context(self.ca_path))
        if not response.is_success:
            is_rate_limited = response.status_code == httpx.codes.TOO_MANY_REQUESTS
            raise ChannelError(f"HTTP {response.status_code}", is_unavailable=is_rate_limited)


@dataclass(frozen=True)
class EmailChannel:
    """Uses smtplib and not Apprise, whose result does not say which recipient was refused."""

    smtp_url: str = field(repr=False)
    recipients: str  # separated by commas
    ca_path: Path | None = None
    default_sender: str = ""  # if `smtp_url` has no `from`; by default the first recipient

    def send_alert(self, alert: Alert) -> None:
        self.send_message(self.build_message(alert.subject, alert.text))

    def build_message(self, subject: str, text: str, unique_id: str = "") -> EmailMessage:
        """With `unique_id`, the Message-ID is reproducible, so that a mailbox can discard a second copy."""
        query = urlsplit(self.smtp_url).query.replace("+", "%2B")  # in an address, `+` is not an encoded space
        sender = parse_qs(query).get("from", [self.default_sender or self.recipients.split(",")[0]])[0]
        domain = parseaddr(sender)[1].rpartition("@")[2]
        message = EmailMessage()
        message["From"] = sender
        message["To"] = self.recipients
        message["Subject"] = " ".join(subject.split())
        message["Date"] = formatdate()
        message["Message-ID"] = f"<{unique_id}@{domain}>" if unique_id else make_msgid(domain=domain or None)
        message["Auto-Submitted"] = "auto-generated"  # RFC 3834: no out-of-office replies
        message.set_content(text, cte="quoted-printable")  # not every server accepts 8-bit text
        return message

    def send_message(self, message: EmailMessage, on_accepted: Callable[[], None] = lambda: None) -> None:
        """Send `message`, and call `on_accepted` as soon as the server has accepted it."""
        try:
            with self._open_connection() as client:
                refused_recipients = client.send_message(message)
                on_accepted()
        except smtplib.SMTPRecipientsRefused as error:
            is_permanent = all(code >= 500 for code, _ in error.recipients.values())
            raise ChannelError(f"the server refused {', '.join(error.recipients)}", is_permanent=is_permanent) from None
        except (OSError, ValueError) as error:
            is_unavailable = isinstance(error, TimeoutError | ConnectionError | smtplib.SMTPServerDisconnected)
            is_permanent = isinstance(error, smtplib.SMTPResponseException) and error.smtp_code >= 500
            cause = _describe_failure(error)
            raise ChannelError(cause, is_unavailable=is_unavailable, is_permanent=is_permanent) from None
        if refused_recipients:
            raise PartialDeliveryError(f"the server refused {', '.join(refused_recipients)}")

    @contextmanager
    def _open_connection(self) -> Iterator[smtplib.SMTP]:
        url = urlsplit(self.smtp_url)
        host = url.hostname or ""
        tls_context = _create_tls_context(self.ca_path)
        has_implicit_tls = url.scheme == "smtps"
        client: smtplib.SMTP
        if has_implicit_tls:
            client = smtplib.SMTP_SSL(host, url.port or 465, timeout=TIMEOUT_SECONDS, context=tls_context)
        else:
            client = smtplib.SMTP(host, url.port or 587, timeout=TIMEOUT_SECONDS)
        with closing(client):
            client.ehlo()
            if not has_implicit_tls and (url.username or client.has_extn("starttls")):  # no password without TLS
                client.starttls(context=tls_context)
            if url.username:
                client.login(unquote(url.username), unquote(url.password or ""))
            yield client
            with suppress(OSError):  # the message was accepted, so reporting this failure would send it again
                client.quit()
