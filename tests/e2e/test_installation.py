"""The README's installation command, which resolves the newest libraries and ignores uv.lock."""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.golden import scenario

REPOSITORY_ROOT = Path(__file__).parents[2]
UV = os.environ.get("UV") or shutil.which("uv")

pytestmark = pytest.mark.registry


@pytest.fixture
def install_tool(maskmap, tmp_path, monkeypatch):
    """Return a function that installs a requirement with `uv tool install` and points `maskmap` at the result."""
    monkeypatch.chdir(tmp_path)  # outside the repository, where neither its sources nor .python-version apply
    maskmap.environment.pop("PYTHONPATH", None)
    maskmap.environment |= {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}

    def install_requirement(requirement):
        command = [UV, "tool", "install", "--quiet", "--python", "3.14", requirement]
        subprocess.run(command, env=maskmap.environment, check=True)
        maskmap.executable = tmp_path / "bin/maskmap"

    yield install_requirement
    shutil.rmtree(tmp_path / "tools", ignore_errors=True)  # gigabytes, and pytest retains tmp_path


@pytest.mark.skipif(not (REPOSITORY_ROOT / ".git").exists(), reason="needs a git checkout")
def test_installation_from_git_url_serves_a_delivery(install_tool, maskmap, photo_directory, tmp_path):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=REPOSITORY_ROOT, text=True).strip()
    install_tool(f"git+{REPOSITORY_ROOT.as_uri()}@{commit}")
    maskmap("city", *scenario.write_city(tmp_path))
    maskmap("run", scenario.write_delivery(tmp_path, "2020-07-13", photo_directory))

    exported = maskmap("export", "--by", "region")
    event_counts = {row["region"]: int(row["events"]) for row in scenario.parse_csv(exported)}
    assert event_counts == dict.fromkeys(scenario.REGION_LONGITUDES, scenario.EVENTS_PER_DAY // 2)
    with (
        maskmap.run_server("serve") as url,
        httpx.Client(base_url=url, headers=maskmap.auth_headers, timeout=60) as client,
    ):
        assert client.get("/api/counts.csv?by=region").text == exported
        assert len(client.get("/api/counts.geojson?by=region").json()["features"]) == 2
        assert "javascript" in client.get("/assets/maps.js").headers["content-type"]


def test_installation_from_wheel_with_train_extra_trains_a_classifier(install_tool, maskmap, photo_directory, tmp_path):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, REPOSITORY_ROOT], check=True)
    (wheel_path,) = tmp_path.glob("*.whl")
    install_tool(f"{wheel_path}[train]")
    # Each cap in the `train` extra exists because one of these imports fails without it.
    import_statement = "import tensorflow, keras_hub, skl2onnx, skrebate, tf2onnx"
    subprocess.run([tmp_path / "tools/maskmap/bin/python", "-c", import_statement], env=maskmap.environment, check=True)

    labelled_directory = scenario.write_labelled_photos(tmp_path / "labelled", photo_directory)
    maskmap("train", labelled_directory, "--out", tmp_path / "models", "--network", "classifier", "--samples", 2)
    (face,) = scenario.parse_csv(maskmap("detect", photo_directory / "mask.jpg", "--models", tmp_path / "models"))
    assert face["label"] == "mask"
