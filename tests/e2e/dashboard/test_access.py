"""Authentication, authorization and the access log, on servers started by `maskmap serve`."""

import csv
import io
import urllib.request
from dataclasses import dataclass
from datetime import timedelta

import cv2
import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sqlalchemy import Engine

from dashboard.pages import PAGES
from db.access import users
from db.repositories import audits, events
from tests.fixtures import factories
from tests.fixtures.commands import CommandRunner
from tests.fixtures.databases import get_database_url
from tests.fixtures.polling import wait_until

PASSWORD = "correct horse battery"


@dataclass
class Server:
    url: str
    maskmap: CommandRunner
    engine: Engine
    headers_by_role: dict
    callbacks: list


def add_user(engine, name, role):
    """Create a user, and return the headers that authenticate as it."""
    with engine.begin() as connection:
        users.add_user(connection, users.User(name, role), PASSWORD)
        return {"Authorization": f"Bearer {users.create_token(connection, name)}"}


def read_access_log(maskmap, *options):
    return list(csv.DictReader(io.StringIO(maskmap("access-log", *options))))


@pytest.fixture(scope="module")
def server(create_database, tmp_path_factory):
    """A server whose first user was created after it started."""
    with create_database() as engine:
        factories.load_test_city(engine)
        factories.store_counts(engine, [{"verdict": "mask", "n": 40}])
        maskmap = CommandRunner(tmp_path_factory.mktemp("home"), database_url=get_database_url(engine))
        with maskmap.run_server("serve") as url:
            callbacks = httpx.get(f"{url}/_dash-dependencies", headers=maskmap.auth_headers).json()
            headers_by_role = {role: add_user(engine, role, role) for role in ("viewer", "analyst")}
            yield Server(url, maskmap, engine, headers_by_role, callbacks)


def test_server_without_users_requires_the_initial_token(engine, create_runner):
    maskmap = create_runner(engine)
    with maskmap.run_server("serve") as url, httpx.Client(base_url=url) as client:
        token_path = maskmap.data_directory / "token"
        assert token_path.read_text() == maskmap.token
        assert token_path.stat().st_mode & 0o777 == 0o600
        for path in ("/api/counts.csv", "/api/audit/sample.zip", "/api/audit/1/0/0.jpg", "/metrics", "/?token=wrong"):
            assert client.get(path).status_code == 401
        assert client.post("/api/audit/close").status_code == 401
        assert "maskmap user add" in client.get("/sign-in").text
        assert client.get("/api/counts.csv", headers=maskmap.auth_headers).status_code == 200

        response = client.get(f"/lines?period=7&token={maskmap.token}")
        assert response.headers["location"] == "/lines?period=7"
        assert client.get("/api/counts.csv").status_code == 200  # with the cookie
        for headers in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "cross-site"}):
            assert client.get("/api/counts.csv", headers=headers).status_code == 403
        navigation_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        assert client.get("/", headers=navigation_headers).status_code == 200
        assert "--port" in maskmap("serve", "--port", url.rpartition(":")[2], expect_failure=True)

        # Removing the last user does not make the initial token valid again.
        user_headers = add_user(engine, "it", "admin")
        maskmap("user", "remove", "it")
        for headers in ({}, maskmap.auth_headers, user_headers):
            assert client.get("/api/health", headers=headers).status_code == 401


def test_demo_needs_no_credential_for_direct_local_requests_only(synthetic_demo):
    url = f"{synthetic_demo.url}/api/health"
    assert httpx.get(url).status_code == 200
    for headers in ({"Host": "city.example"}, {"X-Forwarded-For": "192.0.2.1"}, {"Via": "proxy"}):
        assert httpx.get(url, headers=headers).status_code == 401


def test_token_is_accepted_as_a_basic_password(server):
    url = f"{server.url}/metrics"
    token = server.headers_by_role["viewer"]["Authorization"].removeprefix("Bearer ")
    for user_name in ("", "viewer", "João", "domain:name"):
        assert httpx.get(url, auth=(user_name, token), timeout=60).status_code == 200
    assert httpx.get(url, auth=("viewer", PASSWORD)).status_code == 401
    assert httpx.get(url, headers={"Authorization": "Basic x"}).status_code == 401
    assert httpx.get(url, headers={"Referer": server.url}).headers["www-authenticate"] == "Bearer"

    password_manager = urllib.request.HTTPPasswordMgrWithDefaultRealm()  # sends it only after a challenge
    password_manager.add_password(None, server.url, "any", token)
    with urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(password_manager)).open(url) as response:
        assert response.status == 200


def test_routes_reject_unauthenticated_requests_when_a_user_exists(server):
    schema = httpx.get(f"{server.url}/api/openapi.json", headers=server.headers_by_role["viewer"]).json()
    requests = [(method, f"/api{path}", None) for path, methods in schema["paths"].items() for method in methods]
    other_paths = [
        "/shapes/region/1",
        "/_dash-layout",
        "/assets/maps.js",
        "/api/openapi.json",
        "/sign-in/x",
        "/metrics",
    ]
    requests += [("get", path, None) for path in [page.path for page in PAGES] + other_paths]
    requests += [("post", "/_dash-update-component", callback) for callback in server.callbacks]
    assert len(requests) > 30
    invalid_credentials = [{}, {"Cookie": "maskmap=wrong"}, server.maskmap.auth_headers]
    for headers in invalid_credentials:
        with httpx.Client(base_url=server.url, headers=headers) as client:
            assert {client.request(method, path, json=body).status_code for method, path, body in requests} == {401}


@pytest.mark.parametrize(
    ("path", "viewer_status", "analyst_status"),
    [
        ("/api/counts.json", 200, 200),
        ("/api/health", 200, 200),
        ("/api/runs", 403, 200),
        ("/api/days", 403, 200),
        ("/api/revisions", 403, 200),
        ("/api/camera-profiles", 403, 200),
        ("/api/audit", 403, 200),
        ("/api/audit/1/0/0.jpg", 403, 404),
        ("/api/audit/sample.zip", 403, 403),
        ("/lines/", 200, 200),
        ("/no/such/page", 404, 404),
    ],
)
def test_status_code_depends_on_path_and_role(server, path, viewer_status, analyst_status):
    responses = [httpx.get(server.url + path, headers=headers) for headers in server.headers_by_role.values()]
    assert [response.status_code for response in responses] == [viewer_status, analyst_status]


def test_server_keeps_connections_only_for_its_restricted_login(server):
    def list_logins():
        query = """SELECT DISTINCT usename FROM pg_stat_activity
            WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
        server.engine.dispose()
        with server.engine.connect() as connection:
            return connection.exec_driver_sql(query).scalars().all()

    wait_until(lambda: list_logins() == [f"{server.engine.url.database}_serve"], 30)


def test_sign_in_returns_to_the_requested_url_and_sign_out_ends_the_session(open_page, server):
    page = open_page(f"{server.url}/lines?period=7")
    for password in ("wrong", PASSWORD):
        page.get_by_label("Name").fill("Viewer")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
    # The first page also waits for the render processes to start.
    expect(page.locator("#lines-scope")).to_contain_text("7 Jul – 13 Jul", timeout=120_000)
    expect(page.locator(".tabs")).not_to_contain_text("Audit")
    (cookie,) = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert httpx.get(f"{server.url}/api/health", cookies={"maskmap": cookie["value"]}).status_code == 401


def test_sign_in_refuses_external_redirects_and_limits_attempts(server):
    response = httpx.post(
        f"{server.url}/sign-in?next=//other.example",
        data={"name": "analyst", "password": PASSWORD},
        headers={"X-Forwarded-Proto": "https"},
    )
    assert response.headers["location"] == "/"
    assert all(attribute in response.headers["set-cookie"] for attribute in ("HttpOnly", "Secure", "SameSite=lax"))
    form = {"name": "nobody", "password": "guess"}
    status_codes = [httpx.post(f"{server.url}/sign-in", data=form).status_code for _ in range(11)]
    assert status_codes == [401] * 10 + [429]


def test_access_log_records_sign_ins_exports_and_refusals(server):
    add_user(server.engine, "clerk", "viewer")
    with httpx.Client(base_url=server.url) as client:
        client.post("/sign-in", data={"name": PASSWORD, "password": "clerk"})
        client.post("/sign-in", data={"name": "Clerk", "password": "wrong"})
        client.post("/sign-in", data={"name": "clerk", "password": PASSWORD})
        client.get("/api/health")
        client.get("/api/counts.csv?by=line")
        client.get("/api/counts.csv?by=colour")
        client.get("/api/audit/1/0/0.jpg")
        client.post("/sign-out")
    server.maskmap("user", "revoke", "clerk")
    entries = read_access_log(server.maskmap)
    assert [(entry["action"], entry["detail"]) for entry in entries if entry["user"] == "clerk"] == [
        ("sign_in_failed", ""),
        ("sign_in", ""),
        ("export", "/api/counts.csv?by=line"),
        ("denied", "/api/audit/1/0/0.jpg"),
        ("sign_out", ""),
    ]
    assert (entries[-1]["source"], entries[-1]["detail"]) == ("command", "user revoke clerk")
    assert PASSWORD not in str(entries)
    (export_entry,) = read_access_log(server.maskmap, "--user", "CLERK", "--action", "export")
    assert export_entry["source"] == "127.0.0.1"


def test_access_log_records_each_use_of_an_audit(server, photo_bytes):
    with server.engine.begin() as connection:
        audit_id = audits.create_audit(connection, events.get_or_create_model_id(connection, "model"), timedelta(1))
        items = pd.DataFrame({"number": [7], "verdict": "mask", "stratum": 40, "photos": 1})
        audits.add_items(connection, audit_id, items)
    photo_path = server.maskmap.data_directory / f"audits/{audit_id}/7-0.jpg"
    photo_path.parent.mkdir(parents=True)
    photo_path.write_bytes(photo_bytes["mask"])
    with httpx.Client(base_url=f"{server.url}/api", headers=add_user(server.engine, "auditor", "admin")) as client:
        client.get(f"/audit/{audit_id}/7/0.jpg")
        client.put(f"/audit/{audit_id}/7", json={"label": "mask"})
        client.get("/audit/sample.zip")
        client.post("/audit/close")
    entries = read_access_log(server.maskmap, "--user", "auditor")
    assert [entry["action"] for entry in entries] == ["view_photo", "label", "export_photos", "audit"]
    assert entries[0]["detail"] == f"/api/audit/{audit_id}/7/0.jpg"


def test_posted_photos_are_classified_within_the_limits(server, photo_bytes):
    def post_photos(*contents):
        files = [("photos", ("a.jpg", content)) for content in contents]
        return httpx.post(f"{server.url}/api/judge", files=files, headers=server.headers_by_role["analyst"], timeout=60)

    prediction = post_photos(b"junk", photo_bytes["no_face"], photo_bytes["mask"]).json()
    assert prediction["verdict"] == "mask"
    assert [len(photo["faces"]) for photo in prediction["photos"]] == [0, 0, 1]
    oversized_png = cv2.imencode(".png", np.zeros((9000, 9000), np.uint8))[1].tobytes()
    assert "megapixels" in post_photos(oversized_png).json()["detail"]
    assert post_photos(*[b"x"] * 9).status_code == 413
    assert post_photos(bytes(33_000_000)).status_code == 413
