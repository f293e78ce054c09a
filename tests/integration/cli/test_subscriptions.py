"""Each edition of a subscription reaches a real SMTP server exactly once."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import parse_qs
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import text

from analysis.rate_repository import RateRepositoryProvider
from analysis.reports.subscribing import add_subscriptions, parse_address
from cli.job_reporter import JobReporter
from core.errors import UsageError
from core.settings import Settings
from db.backups import restore_backup, write_backup
from db.repositories.subscriptions import fetch_subscriptions
from tests.fixtures.factories import DAY
from tests.fixtures.reports import load_report_city, read_pdf_pages, read_sheet_tables
from tests.fixtures.smtp import run_smtp_server

ADDRESS = "secretary@city.example"


@pytest.fixture(scope="module")
def report_engine(create_database):
    with create_database() as engine:
        load_report_city(engine)
        yield engine


@pytest.fixture
def engine(report_engine):
    with report_engine.begin() as connection:
        connection.execute(text("TRUNCATE subscriptions, sent_alerts RESTART IDENTITY"))
    return report_engine


@pytest.fixture
def smtp():
    with run_smtp_server() as server:
        server.url += "?from=maskmap@city.example"
        yield server


@pytest.fixture
def subscribe(engine):
    """Return a function that subscribes an address on Mondays, as of the Saturday before DAY."""
    repository = RateRepositoryProvider(engine, 10).get_current()

    def add_monday_subscription(address=ADDRESS, query_string="", file_format="xlsx"):
        return add_subscriptions(repository, address, [1], parse_qs(query_string), file_format, DAY - timedelta(2))

    return add_monday_subscription


@pytest.fixture
def mail_reports(engine, smtp, tmp_path):
    """Return a function that mails, as a new scheduler would, the reports due `day_offset` days after DAY."""

    def run_mailing(day_offset=0, home="home", engine=engine, smtp_url=None):
        settings = Settings(MASKMAP_HOME=tmp_path / home, smtp_url=smtp_url or smtp.url)
        return JobReporter(engine, settings).mail_reports(DAY + timedelta(day_offset))

    return run_mailing


def get_attachment(message):
    (attachment,) = message.iter_attachments()
    return attachment


def list_file_names(smtp):
    return [get_attachment(message).get_filename() for message in smtp.messages]


def kill_process(process):
    process.kill()
    process.wait()


def get_last_errors(engine):
    with engine.connect() as connection:
        return [subscription.last_error for subscription in fetch_subscriptions(connection)]


def test_each_edition_is_mailed_once_even_after_missed_nights(subscribe, mail_reports, smtp):
    assert subscribe() == subscribe(ADDRESS.upper())
    message_counts = []
    for day_offset in (-1, 2, 2, 6, 7, 7, 30, 34, 35):  # DAY, three Mondays in a row and other nights are missed
        assert mail_reports(day_offset)
        message_counts.append(len(smtp.messages))
    assert message_counts == [0, 1, 1, 1, 2, 2, 3, 3, 4]
    assert [subject.rpartition(" · ")[2] for subject in smtp.subjects] == [
        *("13 Jul 2020", "20 Jul 2020", "10 Aug 2020", "17 Aug 2020")
    ]
    assert list_file_names(smtp)[0] == "maskmap-report-2020-07-12.xlsx"  # as if it had been sent on time
    bodies = [message.get_body().get_content() for message in smtp.messages]
    assert "No data have arrived" not in bodies[0]
    assert "No data have arrived for the days after 13 Jul 2020." in bodies[1]


def test_mailed_report_has_the_selection_and_a_viewers_counts(engine, subscribe, mail_reports, smtp):
    subscribe(query_string="district=orla&period=all")
    mail_reports()
    tables = read_sheet_tables(get_attachment(smtp.messages[0]).get_content())
    assert [row["Region"] for row in tables["Regions"]] == ["São Brás", "Ribeira"]
    assert [row["Judged"] for row in tables["Regions"]] == pytest.approx([13 * 2700, 13 * 1000], abs=100)
    exact_counts = [3700 * min(7, day_count) for day_count in range(1, 14)]
    mailed_counts = [row["Judged"] for row in tables["Over time"] if row["Series"] == "This selection"]
    assert mailed_counts == pytest.approx(exact_counts, abs=100)
    assert mailed_counts != exact_counts


@pytest.mark.parametrize(
    ("command", "reply", "is_retried_soon"),
    [("RCPT", "450 Greylisted", True), ("DATA", "451 Try later", True), ("DATA", "554 Rejected", False)],
)
def test_refused_edition_stays_due(engine, subscribe, mail_reports, smtp, command, reply, is_retried_soon):
    subscribe()
    smtp.hooks[command] = lambda: reply
    assert mail_reports() != is_retried_soon
    assert all(get_last_errors(engine))
    smtp.hooks = {"QUIT": lambda: "421 Shutting down"}  # after the message is accepted, so it is not a failure
    assert mail_reports(1)
    assert mail_reports(1, home="other")
    assert len(smtp.messages) == 1
    assert get_last_errors(engine) == [""]


def test_one_failure_blocks_no_other_subscription_and_is_alerted_once(engine, subscribe, smtp, tmp_path):
    for address in ("retired@city.example", "moved@city.example", ADDRESS):
        subscribe(address)
    with engine.begin() as connection:
        connection.execute(text("UPDATE subscriptions SET query = 'operator=Closed' WHERE id = 2"))
    settings = Settings(MASKMAP_HOME=tmp_path, smtp_url=smtp.url, MASKMAP_ALERT_TO="it@city.example")
    reporter = JobReporter(engine, settings)
    for day_offset in (0, 1):
        reporter.mail_reports(DAY + timedelta(day_offset))
    assert reporter.has_failed
    assert [message["To"] for message in smtp.messages] == [ADDRESS, "it@city.example", "it@city.example"]
    assert "refused retired@city.example" in smtp.messages[1].get_content()
    assert "Closed" in smtp.messages[2].get_content()


def test_editions_wait_for_a_server_that_is_down(subscribe, mail_reports, smtp):
    subscribe()
    subscribe("deputy@city.example")
    with run_smtp_server() as stopped_server:
        pass
    assert not mail_reports(smtp_url=f"{stopped_server.url}?from=maskmap@city.example")
    assert mail_reports()
    assert len(smtp.messages) == 2


def test_concurrent_schedulers_send_one_copy(subscribe, mail_reports, smtp):
    subscribe()
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda home: mail_reports(home=home), "abc"))
    assert len(smtp.messages) == 1


def test_restored_backup_continues_the_subscription(engine, create_database, subscribe, mail_reports, smtp, tmp_path):
    subscribe()
    mail_reports()
    write_backup(engine, backup := io.BytesIO())
    (tmp_path / "backup.zip").write_bytes(backup.getvalue())
    with create_database() as restored_engine:
        restore_backup(restored_engine, tmp_path / "backup.zip")
        for day_offset in (1, 7):
            mail_reports(day_offset, home="restored", engine=restored_engine)
    assert list_file_names(smtp) == ["maskmap-report-2020-07-12.xlsx", "maskmap-report-2020-07-13.xlsx"]


@pytest.mark.parametrize(
    "address",
    ["", "name", "a@b.example,c@d.example", "a@b.example\nBcc: c@d.example", "a b@c.example", "a@" + "b" * 260],
)
def test_invalid_address_is_refused(address):
    with pytest.raises(UsageError, match="one email address"):
        parse_address(address)


def test_scheduler_that_is_killed_while_sending_mails_one_copy(engine, create_runner, smtp, tmp_path):
    maskmap = create_runner(engine)
    maskmap.update_settings(smtp_url=smtp.url)
    weekday = datetime.now(UTC).astimezone(ZoneInfo("America/Bahia")).isoweekday()
    output = maskmap("subscription", "add", ADDRESS, "--every", weekday, "--district", "miolo", "--lang", "pt")
    assert "district=Miolo, lang=pt-BR  last sent never" in output
    (inbox := tmp_path / "inbox").mkdir()
    schedule_arguments = ("schedule", inbox, "--once", "--at", "00:00")

    message_counts = []
    for command in ("RCPT", "QUIT"):  # before the server accepts the message, and after
        with maskmap.start_process(*schedule_arguments) as process:
            smtp.hooks = {command: partial(kill_process, process)}
            process.communicate(timeout=600)
        assert process.returncode == -9
        message_counts.append(len(smtp.messages))
    smtp.hooks = {}
    maskmap(*schedule_arguments)
    assert [*message_counts, len(smtp.messages)] == [0, 1, 1]
    assert "last sent never" not in maskmap("subscription", "list")

    report_path = tmp_path / "report.PDF"
    maskmap("report", "--district", "Miolo", "--lang", "pt-BR", "--viewer", "--out", report_path)
    mailed_pages = read_pdf_pages(get_attachment(smtp.messages[0]).get_content())
    warning = "Aindanãochegaramdadosdosdiasposterioresa13dejul.de2020."
    assert "".join(mailed_pages).replace(warning, "") == "".join(read_pdf_pages(report_path.read_bytes()))
    maskmap("subscription", "remove", ADDRESS)
    assert get_last_errors(engine) == []
