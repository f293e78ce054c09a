"""Run real photos on Salvador's network through a wheel installed outside the checkout."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import geopandas as gpd
import h3
import httpx
import numpy as np
import pandas as pd
import pytest

from analysis.rate_repository import RateRepositoryProvider
from core.selection import Selection
from db.connection import open_database
from db.queries import read_dataframe
from db.repositories import audit_assignments, audits
from etl.audit.audit_sampling import draw_audit_sample
from etl.parsing.input_options import InputOptions
from inference.imaging.image_decoding import reencode_without_metadata
from tests.fixtures.commands import CommandRunner

REPOSITORY_ROOT = Path(__file__).parents[2]
DATASET_NAMES = ("ilc", "mafa", "wider", "macwin", "no_faces", "no_faces_objects")
EVENT_COUNT = 800
AUDIT_SIZE = 300
# `tally` holds cumulative counts by hour and verdict, so an hour's count is the difference of two entries.
FINEST_COUNTS_QUERY = """
    SELECT day::text, h AS hour, lines.name AS line, coalesce(regions.name, '') AS region, to_hex(hexagon) AS hexagon,
        ST_X(place) AS longitude, ST_Y(place) AS latitude, verdict::text,
        tally[h + 1][v] - coalesce(tally[h][v], 0) AS event_count
    FROM line_spot_counts JOIN lines ON lines.id = line JOIN stops ON stops.id = stop
        LEFT JOIN regions ON regions.id = region,
        generate_series(0, 23) h, unnest(enum_range(NULL::verdict)) WITH ORDINALITY AS verdicts (verdict, v)"""


@pytest.fixture(scope="module")
def city_directory(shared_directory):
    return shared_directory / "cities/salvador"


@pytest.fixture(scope="module")
def dev_delivery(shared_directory, city_directory, tmp_path_factory):
    """Generate a delivery of `EVENT_COUNT` events from the `dev` photos, with its ground truth in truth.csv."""
    directory = tmp_path_factory.mktemp("dev")
    command = [sys.executable, shared_directory / "tools/make_delivery.py"]
    command += [shared_directory / "photos" / name for name in DATASET_NAMES]
    command += ["--split=dev", f"--events={EVENT_COUNT}", "--seed=7", "--gtfs", city_directory / "gtfs_rebuilt.zip"]
    subprocess.run([*command, "--out", directory], check=True)
    return directory


def install_wheel(directory):
    """Install a new wheel in a virtual environment that reuses this one's libraries, and return its executable."""
    uv, environment = os.environ.get("UV") or shutil.which("uv"), directory / "env"
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", directory, REPOSITORY_ROOT], check=True)
    (wheel_path,) = directory.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--no-deps", "--python", environment, wheel_path], check=True)
    (site_packages,) = environment.glob("lib/*/site-packages")
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return environment / "bin/maskmap"


@pytest.fixture(scope="module")
def installed_runner(tmp_path_factory, city_directory, dev_delivery):
    """Return a runner for the installed wheel, with Salvador loaded and `dev_delivery` published."""
    directory = tmp_path_factory.mktemp("installed")
    maskmap = CommandRunner(directory / "home")
    maskmap.executable = install_wheel(directory)
    maskmap.environment.pop("PYTHONPATH", None)
    options = ["--gtfs", city_directory / "gtfs_rebuilt.zip", city_directory / "gtfs_brt.zip"]
    options += ["--regions", city_directory / "bairros.geojson", "--districts", city_directory / "prefeituras.geojson"]
    assert "391 lines" in maskmap("city", *options)
    assert "coverage" in maskmap("run", dev_delivery)
    return maskmap


@pytest.fixture(scope="module")
def events(installed_runner, dev_delivery):
    """Return one row per event: its first captures row, the `verdict` of `maskmap judge` and the true `label`."""
    verdicts = pd.read_csv(io.StringIO(installed_runner("judge", dev_delivery)), dtype=str)
    captures = pd.read_csv(dev_delivery / "captures.csv", dtype={"event": str, "line": str}).drop_duplicates("event")
    ground_truth = pd.read_csv(dev_delivery / "truth.csv", dtype=str)
    merged = verdicts[["event", "verdict"]].merge(captures).merge(ground_truth)
    assert len(merged) == EVENT_COUNT
    return merged


def test_accuracy_on_real_photos_exceeds_93_percent(events):
    passengers = events.query("label != 'no_face'")
    assert (passengers["verdict"] == passengers["label"]).mean() > 0.93


def test_finest_stored_counts_match_geopandas_aggregation(installed_runner, events, city_directory):
    points = gpd.GeoDataFrame(events, geometry=gpd.points_from_xy(events["longitude"], events["latitude"]), crs=4326)
    located = pd.DataFrame(points.sjoin(gpd.read_file(city_directory / "bairros.geojson"), "left", "within"))
    located["day"] = located["time"].str[:10]
    located["hour"] = located["time"].str[11:13].astype(int)
    located["region"] = located["nome_bairr"].fillna("")
    located["hexagon"] = [h3.latlng_to_cell(point.y, point.x, 9) for point in located["geometry"]]
    # Every generated event is exactly at a stop, so its coordinates identify the stop.
    keys = ["day", "hour", "line", "region", "hexagon", "longitude", "latitude", "verdict"]
    expected_counts = located.round(6).groupby(keys).size()

    with open_database(installed_runner.data_directory) as engine, engine.connect() as connection:
        stored = read_dataframe(connection, FINEST_COUNTS_QUERY).query("event_count > 0")
    assert stored.round(6).groupby(keys)["event_count"].sum().to_dict() == expected_counts.to_dict()


def test_rest_matches_export_after_repeated_run(installed_runner, dev_delivery):
    exported = installed_runner("export", "--by", "district,hour", "--hour", "6-9", "--weekday", "mon")
    assert f"{EVENT_COUNT} counted before" in installed_runner("run", dev_delivery)
    with (
        installed_runner.run_server("serve") as url,
        httpx.Client(base_url=url, headers=installed_runner.auth_headers, timeout=120) as client,
    ):
        assert client.get("/api/counts.csv?by=district,hour&hour=6-9&weekday=mon").text == exported
        assert client.get("/api/counts.csv?lines=0116").status_code == 400
        for path in ("/", "/assets/maps.js", "/shapes/line/1"):
            assert client.get(path).is_success, path


def complete_audit(engine, audit_id, delivery, audit_directory, labels_by_photo):
    """Draw an audit of `delivery`, give each item its label from `labels_by_photo`, and close the audit."""
    draw_audit_sample(engine, delivery, InputOptions(), AUDIT_SIZE, audit_directory, np.random.default_rng(audit_id))
    with engine.begin() as connection:
        for item_number in range(AUDIT_SIZE):
            photo_bytes = (audit_directory / f"{audit_id}/{item_number}-0.jpg").read_bytes()
            audit_assignments.set_label(connection, audit_id, item_number, "analyst", labels_by_photo[photo_bytes])
        audits.close_audit(connection)


def fetch_city_total(engine):
    return RateRepositoryProvider(engine, 10).get_current().get_rates(Selection()).iloc[0]


def test_audit_interval_covers_true_rate_until_model_changes(installed_runner, dev_delivery, events):
    labels_by_photo = {}
    for photo_path, label in zip(events["photo"], events["label"], strict=True):
        (audit_copy,) = reencode_without_metadata([(dev_delivery / photo_path).read_bytes()])
        labels_by_photo[audit_copy] = label
    true_rate = (events.query("label != 'no_face'")["label"] == "mask").mean()

    with open_database(installed_runner.data_directory) as engine:
        for audit_id in range(1, 5):
            complete_audit(engine, audit_id, dev_delivery, installed_runner.data_directory / "audits", labels_by_photo)
            total = fetch_city_total(engine)
            assert total["corrected_low"] <= true_rate <= total["corrected_high"], audit_id
            assert total["corrected_high"] - total["corrected_low"] < 0.15, audit_id
        installed_runner("run", dev_delivery, "--profile", "paper", "--rejudge")
        assert fetch_city_total(engine)["audit"] == "unaudited"


def test_evaluate_slice_accuracy_matches_judge_verdicts(installed_runner, dev_delivery, events, tmp_path):
    report_path = tmp_path / "report.html"
    csv_text = installed_runner("evaluate", dev_delivery, "--slice", "light", "--out", report_path)
    scores = pd.read_csv(io.StringIO(csv_text), index_col=0)
    dark_events = events.query("label != 'no_face' and light == 'dark'")
    expected_accuracy = (dark_events["verdict"] == dark_events["label"]).mean()
    assert scores["accuracy"]["light=dark"] == pytest.approx(expected_accuracy, abs=1e-4)
    for expected_text in ("Confusion", "ROC", "Calibration", "data:image/jpeg"):
        assert expected_text in report_path.read_text()
