"""`status`, the monitoring endpoints and the server's background jobs."""

import re
from datetime import UTC, datetime

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from core.date_range import DateRange
from db.repositories import exclusion_requests
from etl.errors import InputError
from tests.fixtures import factories
from tests.fixtures.polling import wait_until


def fetch_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {family.name.removeprefix("maskmap_"): family.samples[0].value for family in families}


def test_failed_job_shows_in_status_health_and_metrics_until_it_is_rerun(
    engine, load_delivery, create_runner, executor
):
    maskmap = create_runner(engine)
    captures = factories.build_captures(["mask", "none", "mask", "no_face"])
    with pytest.raises(InputError):
        load_delivery("a", captures.drop(columns="time"))
    with maskmap.run_server("serve") as url, httpx.Client(base_url=url, headers=maskmap.auth_headers) as client:
        assert httpx.get(f"{url}/healthz").json() == {"status": "degraded", "database": "ok", "last_job": "failed"}
        assert client.get("/api/health").json()["status"] == "degraded"
        assert fetch_metrics(client)["failed_runs"] == 1
        assert "/a failed" in maskmap("status", expect_failure=True)

        load_delivery("a", captures)
        assert httpx.get(f"{url}/healthz").json()["status"] == "ok"
        assert "The latest day is 2020-07-13" in maskmap("status")
        metrics = fetch_metrics(client)
        assert [day["model"] for day in client.get("/api/days").json()] == [executor.model_id]

        for age_hours, expected_statuses in ((29, ["ok", "ok"]), (31, ["degraded", "missing"])):
            with engine.begin() as connection:
                connection.exec_driver_sql(f"UPDATE days SET loaded_at = now() - interval '{age_hours} hours'")
            health = httpx.get(f"{url}/healthz").raise_for_status().json()
            assert [health["status"], health["last_job"]] == expected_statuses
    assert (metrics["failed_runs"], metrics["latest_day_events"], metrics["latest_day_coverage_ratio"]) == (0, 4, 0.75)
    data_age = datetime.now(UTC) - datetime(2020, 7, 14, 3, tzinfo=UTC)  # midnight in Bahia
    assert metrics["data_age_seconds"] == pytest.approx(data_age.total_seconds(), abs=600)


def test_server_applies_an_exclusion_request_and_reports_the_revision_and_the_camera(
    engine, load_delivery, create_runner
):
    maskmap = create_runner(engine)
    load_delivery("a", factories.build_captures(["mask", "none", "none"], vehicle=["1", "1", "2"]))
    with engine.begin() as connection:
        connection.exec_driver_sql(
            """INSERT INTO camera_profiles (delivery, day, vehicle, event_count, rotation_degrees, aspect_correction,
                has_region, static_face_count, is_classifiable)
            SELECT id, '2020-07-13', '2', 1, 90, 1, false, 1, true FROM deliveries"""
        )
        date_range = DateRange(factories.DAY, factories.DAY)
        exclusion_requests.add_request(connection, "2", date_range, "sideways", undo=False, requested_by="desk")
    with maskmap.run_server("serve") as url, httpx.Client(base_url=url, headers=maskmap.auth_headers) as client:
        wait_until(lambda: len(client.get("/api/revisions").json()) == 2)
        (revision,) = client.get("/api/revisions?limit=1").json()
        (profile,) = client.get("/api/camera-profiles").json()
        assert client.get("/api/camera-profiles?day=2020-07-12").json() == []
    assert (revision["actor"], revision["judged_before"], revision["judged_after"]) == ("desk", 3, 2)
    assert (profile["vehicle"], profile["rotation_degrees"], profile["is_excluded"]) == ("2", 90, True)
    status = maskmap("status")
    assert "rotated 90 degrees, static faces: 1, excluded" in status
    assert re.search(r"Revisions\n.*\n.* 3 +2 +0\.333 +0\.5 +desk", status)


def test_server_alone_purges_expired_rows_and_exits_with_0_on_sigterm(engine, load_delivery, create_runner):
    def count_events():
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM events").scalar()

    load_delivery("a", factories.build_captures(["mask"]))
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE days SET loaded_at = now() - interval '36 days'")
    assert count_events() == 1
    with create_runner(engine).start_process("serve", "--port", 0) as server:
        try:
            wait_until(lambda: count_events() == 0)
        finally:
            server.terminate()
        stderr = server.communicate(timeout=60)[1]
    assert server.returncode == 0
    assert re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4} INFO Sign in at ", stderr)
