"""Every failure and loss is reported once, and an alert stays pending until it is delivered."""

import json
import os
import threading
from datetime import time, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from analysis.alerts.notifications import AlertSender
from analysis.alerts.outbox import Alert, Outbox
from cli.alerting import Notifier
from cli.job_reporter import JobReporter
from core.paths import BUNDLED_MODEL_DIRECTORY
from core.settings import Settings
from db.connection import create_database_engine
from etl.executors import local_executor
from etl.executors.local_executor import LocalExecutor
from etl.scheduling.scheduler import DailySchedule
from inference.profiles import DEFAULT_PROFILE
from tests.fixtures import factories
from tests.fixtures.commands import CommandRunner
from tests.fixtures.smtp import run_smtp_server

ALERT = Alert("key", "subject", "text")


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.subjects.append(body["subject"])
                server.texts.append(body["text"])
            self.send_response(server.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.subjects, server.texts, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hunter2"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def mailbox():
    with run_smtp_server() as server:
        yield server


@pytest.fixture
def job_reporter(engine, webhook, tmp_path):
    return JobReporter(engine, Settings(MASKMAP_HOME=tmp_path / "home", webhook_url=webhook.url))


def create_alert_sender(directory, webhook):
    return AlertSender(Outbox(directory), webhook.url, None, "")


def expire_days(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE days SET loaded_at = now() - interval '36 days'")


def test_scheduler_sends_each_alert_once_on_each_channel(
    engine, create_runner, photo_directory, tmp_path, webhook, mailbox
):
    maskmap, inbox = create_runner(engine), tmp_path / "inbox"
    maskmap.update_settings(webhook_url=webhook.url, smtp_url=mailbox.url, alert_to="it@city.example")
    factories.write_delivery(inbox / "0", factories.build_captures(["mask"]).drop(columns="time"), photo_directory)
    factories.write_delivery(
        inbox / "1", factories.build_captures(["mask"] * 5, time="2020-07-12 06:00"), photo_directory
    )
    after_midnight = factories.build_captures(["mask"], 9, time="2020-07-14 00:05")
    rows = pd.concat([factories.build_captures(["mask", "no_face", "no_face"]), after_midnight])
    factories.write_delivery(inbox / os.fsdecode(b"2-S\xe3o"), rows, photo_directory)
    (inbox / os.fsdecode(b"3-S\xe3o.zip")).touch()
    for _ in range(2):
        assert "lacks the column time" in maskmap("schedule", inbox, "--once", "--quiet", 0, expect_failure=True)
    assert [subject[:20] for subject in webhook.subjects] == [
        "maskmap: '0' failed",
        "maskmap: inbox entri",
        "maskmap: no data for",
        "maskmap: coverage fe",
    ]
    assert webhook.subjects[-1].endswith("2020-07-13")
    assert "o.zip: it is not a complete zip" in webhook.texts[1]
    assert mailbox.subjects == webhook.subjects
    assert "lacks the column time" in maskmap("status", expect_failure=True)


def test_database_that_cannot_be_opened_alerts_once(tmp_path, webhook):
    maskmap = CommandRunner(
        tmp_path / "home", database_url=f"postgresql:///absent?host={tmp_path}", webhook_url=webhook.url
    )
    assert "Cannot use the database" in maskmap("run", tmp_path, expect_failure=True)
    assert len(webhook.texts) == 1
    assert "Cannot use the database" in maskmap("schedule", tmp_path, "--once", expect_failure=True)
    (text,) = webhook.texts
    assert "Cannot use the database" in text


def test_job_failure_is_new_after_a_success_or_with_another_cause(tmp_path, webhook):
    def report_failure(message):
        Notifier(create_alert_sender(tmp_path, webhook)).report_job_failure(OSError(message))
        return len(webhook.texts)

    assert [report_failure("process 12 died"), report_failure("process 345 died"), report_failure("disk full")] == [
        1,
        1,
        2,
    ]
    Notifier(create_alert_sender(tmp_path, webhook)).record_job_success()
    assert report_failure("disk full") == 3


def test_purge_runs_when_the_inbox_is_missing(engine, load_delivery, job_reporter, webhook, tmp_path):
    load_delivery("a", factories.build_captures(["mask"]))
    expire_days(engine)
    assert not job_reporter.job.process_inbox(tmp_path / "absent", timedelta(0), None, DailySchedule(time(2), "UTC"))
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM events").scalar() == 0
    assert "absent is not a directory" in webhook.texts[0]


def test_rejected_rows_and_sealed_events_alert_once_with_numbers(
    engine, job_reporter, executor, photo_directory, tmp_path, webhook
):
    delivery = factories.write_delivery(
        tmp_path / "a", factories.build_captures(["mask"] * 5, vehicle=["1", "", "1", "", "1"]), photo_directory
    )
    job_reporter.job.run_paths([delivery], executor)
    expire_days(engine)
    job_reporter.job.run_maintenance()
    job_reporter.job.run_paths([delivery], executor)
    valid_delivery = factories.write_delivery(
        tmp_path / "b", factories.build_captures(["none"] * 4, 10), photo_directory
    )
    job_reporter.job.run_paths([valid_delivery], executor)
    rejected, sealed = webhook.texts
    assert f"Rejected rows: 2, beside 3 events. See {next(tmp_path.glob('home/rejects/*'))}." in rejected
    assert f"{tmp_path}/b\nEvents left out because their day is sealed: 4 of 4, on 2020-07-13." in sealed


def test_crashing_and_missing_photos_alert_with_the_files(
    job_reporter, photo_directory, tmp_path, webhook, monkeypatch
):
    from tests.unit.etl.test_executor import classify_or_crash

    monkeypatch.setattr(local_executor, "_run_task", classify_or_crash)
    rows = factories.build_captures(["mask"] * 3, photo=["photos/mask.jpg", "crash.jpg", "absent.jpg"])
    with LocalExecutor(BUNDLED_MODEL_DIRECTORY, DEFAULT_PROFILE) as executor:
        job_reporter.job.run_paths([factories.write_delivery(tmp_path / "a", rows, photo_directory)], executor)
    (text,) = webhook.texts
    assert text.endswith("no readable photo: 2 of 3.\nPhotos skipped for crashing a worker: 1.\ncrash.jpg")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_alert_stays_pending_across_processes_until_delivered(engine, webhook, caplog, tmp_path, status):
    webhook.status = status
    assert not create_alert_sender(tmp_path, webhook).send_alerts(engine, [ALERT])
    webhook.status = 200
    for _ in range(2):
        assert create_alert_sender(tmp_path, webhook).send_alerts(engine, [])
    assert webhook.subjects == ["subject"]
    assert f"HTTP {status}" in caplog.text
    assert "hunter2" not in caplog.text


def test_schedulers_that_share_a_database_send_an_alert_once(engine, webhook, tmp_path):
    for name in ("first", "second"):
        create_alert_sender(tmp_path / name, webhook).send_alerts(engine, [ALERT])
    assert webhook.subjects == ["subject"]


def test_alert_is_sent_once_with_neither_database_nor_disk(webhook, tmp_path):
    (tmp_path / "file").touch()
    messenger = create_alert_sender(tmp_path / "file/alerts", webhook)
    for _ in range(2):
        assert messenger.send_alerts(create_database_engine(f"postgresql:///absent?host={tmp_path}"), [ALERT])
    assert webhook.subjects == ["subject"]


def test_test_alert_uses_the_configured_language_and_reports_a_failing_channel(maskmap, webhook):
    assert "No alert channel" in maskmap("test-alert", expect_failure=True)
    maskmap.update_settings(webhook_url=webhook.url, language="pt-BR")
    assert maskmap("test-alert") == "ok    webhook\n"
    assert webhook.subjects == ["maskmap: alerta de teste"]
    webhook.status = 500
    with maskmap.start_process("test-alert") as process:
        assert process.communicate()[0] == "FAIL  webhook: HTTP 500\n"
    assert process.returncode == 1
