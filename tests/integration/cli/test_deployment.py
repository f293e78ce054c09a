"""The Compose file, the systemd units and the Caddy configuration of docs/operations.md."""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml
from sqlalchemy import make_url

from db.access import users
from db.embedded.postgres_installer import ensure_installed
from tests.fixtures import factories
from tests.fixtures.commands import MASKMAP_EXECUTABLE
from tests.fixtures.databases import get_database_url
from tests.fixtures.polling import wait_until

REPOSITORY_ROOT = Path(__file__).parents[3]
SERVICES = yaml.safe_load((REPOSITORY_ROOT / "docker-compose.yml").read_text())["services"]
MANUAL = (REPOSITORY_ROOT / "docs/operations.md").read_text()
PASSWORD = "correct horse battery"
CADDY_OPTIONS = """{{
    admin off
    local_certs
    skip_install_trust
    auto_https disable_redirects
    default_bind 127.0.0.1
    storage file_system {directory}
}}
"""


def get_command(service_name, old_text="", new_text=""):
    return [argument.replace(old_text, new_text) for argument in SERVICES[service_name]["command"]]


def test_compose_commands_work_as_plain_processes(engine, create_runner, photo_directory, tmp_path):
    maskmap = create_runner(engine)
    delivery = factories.write_delivery(tmp_path / "inbox/a", factories.build_captures(["mask"]), photo_directory)
    (delivery / "DONE").touch()
    with maskmap.start_process(*get_command("scheduler", "/inbox", str(tmp_path / "inbox"))) as scheduler:
        try:
            wait_until(lambda: "1,," in maskmap("export"))
        finally:
            scheduler.terminate()
        assert "Traceback" not in scheduler.communicate(timeout=60)[1]
    assert scheduler.returncode == 0
    assert maskmap(*SERVICES["scheduler"]["healthcheck"]["test"][2:]).startswith("ok")

    maskmap.update_settings(dashboard_password=PASSWORD)
    login = maskmap(*get_command("dashboard-login")).strip()
    compose_login = login.replace(engine.url.database, "maskmap")
    assert f"//{compose_login}:" in SERVICES["dashboard"]["environment"]["MASKMAP_DATABASE_URL"]
    dashboard_url = make_url(get_database_url(engine)).set(username=login, password=PASSWORD)
    maskmap.update_settings(database_url=dashboard_url.render_as_string(hide_password=False))
    with maskmap.run_server(*get_command("dashboard", "0.0.0.0", "127.0.0.1")) as url:
        health_check = SERVICES["dashboard"]["healthcheck"]["test"][-1].replace("http://127.0.0.1:8050", url)
        subprocess.run([sys.executable, "-c", health_check], check=True)
        assert httpx.get(f"{url}/api/counts.csv").status_code == 401
        assert "1,," in httpx.get(f"{url}/api/counts.csv", headers=maskmap.auth_headers).text


def test_compose_has_health_checks_no_default_password_and_one_port():
    assert {name for name, service in SERVICES.items() if "healthcheck" not in service} == {"dashboard-login"}
    assert [port for service in SERVICES.values() for port in service.get("ports", ())] == ["127.0.0.1:8050:8050"]
    assert set(re.findall(r"\$\{\w+_PASSWORD(..)", json.dumps(SERVICES))) == {":?"}
    assert "DATABASE_PASSWORD" not in json.dumps(SERVICES["dashboard"])


def test_docker_context_includes_every_package_of_the_wheel():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    patterns = (REPOSITORY_ROOT / ".dockerignore").read_text().split()
    assert [package for package in packages if f"!{package}" not in patterns] == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_units_are_valid(tmp_path):
    units = re.findall(r"```ini\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL)
    assert len(units) == 2
    for name, content in units:
        (tmp_path / name).write_text(content.replace("/usr/local/bin/maskmap", MASKMAP_EXECUTABLE))
    command = ["systemd-analyze", "verify", "--recursive-errors=no", *tmp_path.glob("*.service")]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@contextmanager
def run_caddy(directory, upstream_url):
    """Run the manual's Caddyfile on loopback, with a local certificate authority. Yield a client that trusts it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site = f"localhost:{listener.getsockname()[1]}"
    site_block = re.search(r"masks\.example\.org \{.*?\}", MANUAL, re.DOTALL)[0]
    site_block = site_block.replace("masks.example.org", site).replace("127.0.0.1:8050", upstream_url)
    (directory / "Caddyfile").write_text(CADDY_OPTIONS.format(directory=directory) + site_block)
    command = [ensure_installed("caddy", ["caddy"]) / "caddy", "run"]
    environment = {"PATH": os.defpath, "HOME": str(directory)}

    def is_serving():
        with suppress(httpx.TransportError):
            return client.get("/healthz").is_success

    with subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL) as caddy:
        try:
            wait_until(lambda: list(directory.glob("certificates/**/*.crt")))
            tls_context = ssl.create_default_context(cafile=directory / "pki/authorities/local/root.crt")
            with httpx.Client(base_url=f"https://{site}", verify=tls_context, trust_env=False, timeout=60) as client:
                wait_until(is_serving)
                yield client
        finally:
            caddy.terminate()


def test_sign_in_through_caddy_stays_on_https(engine, create_runner, tmp_path):
    with create_runner(engine).run_server("serve") as url, run_caddy(tmp_path, url) as client:
        assert client.get("/api/audit/sample.zip").status_code == 401
        with engine.begin() as connection:
            users.add_user(connection, users.User("desk", "analyst"), PASSWORD)
        origin = str(client.base_url).rstrip("/")
        form = client.get("/lines?period=7", headers={"Accept": "text/html"}, follow_redirects=True)
        response = client.post(form.url, data={"name": "desk", "password": PASSWORD}, headers={"Origin": origin})
        assert response.headers["location"] == "/lines?period=7"
        assert "Secure" in response.headers["set-cookie"]
        assert client.get("/api/health").status_code == 200
        assert client.get("/api/health/").headers["location"] == f"{origin}/api/health"
