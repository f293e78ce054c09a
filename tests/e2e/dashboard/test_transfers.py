"""Cancelled and stalled transfers, against the real server on a loopback port."""

import gc
import json
import socket
import threading
from contextlib import ExitStack
from urllib.request import urlopen

import pytest
import uvicorn

from analysis.rate_repository import RateRepositoryProvider
from dashboard.api import downloads, upload_middleware
from dashboard.auth.auth_middleware import InitialAccess
from dashboard.server import create_listener, create_server
from tests.fixtures import factories
from tests.fixtures.polling import wait_until

# A long district name makes a download that exceeds the socket buffers from few rows.
NAME_LENGTH = 400_000
DOWNLOAD_PATH = "/api/counts.csv?by=day,hour,district"


@pytest.fixture
def server_address(engine, tmp_path):
    factories.store_counts(engine, [{"verdict": "mask", "hour": hour} for hour in range(24)])
    with engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE regions SET district = repeat('x', {NAME_LENGTH})")
    initial_access = InitialAccess(allows_local_requests=True)
    application = create_server(RateRepositoryProvider(engine, 1), None, None, tmp_path, initial_access)
    server = uvicorn.Server(uvicorn.Config(application, log_level="critical", ws="none", lifespan="off"))
    listener = create_listener("127.0.0.1", 0)
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    gc.disable()  # a collection would release leaked connections
    yield listener.getsockname()
    gc.enable()
    server.should_exit = True
    thread.join()


def send_request(address, request_line, headers="", body=""):
    client = socket.create_connection(address, timeout=20)
    client.sendall(f"{request_line} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n{body}".encode())
    return client


def read_path(address, path):
    with urlopen(f"http://127.0.0.1:{address[1]}{path}", timeout=20) as response:
        return response.read()


def test_cancelled_downloads_release_their_connections(engine, server_address):
    for _ in range(22):  # the pool has 20 connections
        with send_request(server_address, f"GET {DOWNLOAD_PATH}") as client:
            assert client.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: engine.pool.checkedout() == 0, 20)
    assert read_path(server_address, DOWNLOAD_PATH).count(b"x" * NAME_LENGTH) == 24
    with send_request(server_address, "GET /api/counts.csv?by=colour") as client:
        assert client.recv(12) == b"HTTP/1.1 400"


def test_stalled_download_releases_its_connection(engine, server_address, monkeypatch):
    monkeypatch.setattr(downloads, "DOWNLOAD_TIMEOUT_SECONDS", 0.2)
    with send_request(server_address, f"GET {DOWNLOAD_PATH}") as client:
        assert client.recv(12) == b"HTTP/1.1 200"
        wait_until(lambda: engine.pool.checkedout() == 0, 20)
        assert not client.makefile("rb").read().endswith(b"0\r\n\r\n")  # the client can tell that it is incomplete


def test_slow_downloads_leave_connections_for_other_requests(engine, server_address):
    with ExitStack() as stack:
        for _ in range(22):
            stack.enter_context(send_request(server_address, f"GET {DOWNLOAD_PATH}"))
        wait_until(lambda: engine.pool.checkedout() >= 10, 20)
        assert json.loads(read_path(server_address, "/api/health"))["status"] == "ok"


@pytest.mark.parametrize("path", ["/api/judge", "/sign-in", "/_dash-update-component"])
def test_stalled_upload_gets_408_and_is_closed(server_address, monkeypatch, path):
    monkeypatch.setattr(upload_middleware, "UPLOAD_TIMEOUT_SECONDS", 0.2)
    with send_request(server_address, f"POST {path}", "Content-Length: 1000\r\n", "partial") as client:
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 408")
