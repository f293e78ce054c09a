"""Alert channels, against SMTP and HTTP servers on loopback."""

import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from analysis.alerts.channels import ChannelError, EmailChannel, WebhookChannel
from analysis.alerts.notifications import AlertSender
from analysis.alerts.outbox import Alert, Outbox
from tests.fixtures.smtp import run_smtp_server

ALERT = Alert("key", "subject", "text")


def write_self_signed_certificate(path):
    """Write a certificate for localhost, followed by its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    key_bytes = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + key_bytes)


def test_email_has_a_message_id_and_keeps_a_plus_in_the_sender():
    with run_smtp_server() as server:
        EmailChannel(f"{server.url}?from=it+masks@city.example", "desk@city.example").send_alert(ALERT)
    assert server.messages[0]["From"] == "it+masks@city.example"
    assert server.messages[0]["Message-ID"].endswith("@city.example>")


def test_refused_recipient_is_logged_and_the_others_get_one_copy(tmp_path, caplog):
    with run_smtp_server() as server:
        for _ in range(2):
            AlertSender(Outbox(tmp_path), None, server.url, "desk@city.example,retired@city.example").send_alerts(
                None, [ALERT]
            )
    assert len(server.messages) == 1
    assert "refused retired@city.example" in caplog.text


def test_private_certificate_authority_is_trusted_only_when_configured(tmp_path):
    certificate_path = tmp_path / "ca.pem"
    write_self_signed_certificate(certificate_path)
    server_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server_context.load_cert_chain(certificate_path)
    with run_smtp_server(tls_context=server_context) as server:
        with pytest.raises(ChannelError, match="MASKMAP_ALERT_CA"):
            EmailChannel(server.url, "desk@city.example").send_alert(ALERT)
        EmailChannel(server.url, "desk@city.example", certificate_path).send_alert(ALERT)
    assert len(server.messages) == 1


@pytest.mark.parametrize(
    ("url", "expected_plugins"),
    [
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 68}", ["NotifyDiscord"]),
        ("https://chat.googleapis.com/v1/spaces/AAAA/messages?key=k&token=t", ["NotifyGoogleChat"]),
        (
            "https://prod-1.westus.logic.azure.com:443/workflows/abc123/triggers/manual/paths/invoke?sig=s",
            ["NotifyWorkflows"],
        ),
        ("https://city.example/notify/alerts", []),
        ("https://notdiscord.com/api/webhooks/1/a", []),
    ],
)
def test_webhook_url_selects_the_message_format(url, expected_plugins):
    client = WebhookChannel(url).create_apprise_client()  # parses the URL without connecting
    assert [type(plugin).__name__ for plugin in client or ()] == expected_plugins


def test_apprise_url_delivers_and_reports_rejection():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if len(bodies) == 1 else 400)
            self.end_headers()

    bodies = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        channel = WebhookChannel(f"json://127.0.0.1:{server.server_port}/hook")
        channel.send_alert(ALERT)
        with pytest.raises(ChannelError, match="rejected"):
            channel.send_alert(ALERT)
        server.shutdown()
    assert (bodies[0]["title"], bodies[0]["message"]) == ("subject", "text")
