"""Record the golden fixtures with a released `maskmap` executable, never with the code under test.

python -m tests.golden.record_release PATH/TO/RELEASED/maskmap backup interfaces models

`backup` adds backup-VERSION.zip and .json for that release's format. The others overwrite their fixture.
"""

import argparse
import json
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import httpx

from tests.fixtures import factories
from tests.fixtures.commands import CommandRunner
from tests.golden import scenario


def save_fixture(name, content):
    text = json.dumps(content, indent=1, ensure_ascii=False)
    (scenario.FIXTURE_DIRECTORY / f"{name}.json").write_text(text + "\n")


def create_runner(executable, data_directory):
    maskmap = CommandRunner(data_directory, **scenario.SETTINGS)
    maskmap.executable = executable
    return maskmap


def backdate_days(backup_path, output_path):
    """Copy a backup with every day's `loaded_at` in 2010, so that the next run after a restore seals them."""
    with zipfile.ZipFile(backup_path) as source, zipfile.ZipFile(output_path, "w") as target:
        for name in set(source.namelist()) - {"days.csv"}:
            target.writestr(name, source.read(name))
        rows = [row | {"loaded_at": "2010-01-01 00:00+00"} for row in scenario.read_backup_table(backup_path, "days")]
        target.writestr("days.csv", "\n".join(",".join(fields) for fields in [rows[0], *map(dict.values, rows)]))


def label_audit(maskmap, backup_path):
    """Label the open audit with the model's verdicts, except for every twelfth item."""
    maskmap("backup", backup_path)
    with (
        maskmap.run_server("serve") as url,
        httpx.Client(base_url=url, headers=maskmap.auth_headers, timeout=60) as client,
    ):
        for item in scenario.read_backup_table(backup_path, "audit_items"):
            opposite = "none" if item["verdict"] == "mask" else "mask"
            label = item["verdict"] if int(item["number"]) % 12 else opposite
            client.put(f"/api/audit/{item['audit']}/{item['number']}", json={"label": label}).raise_for_status()
    maskmap("audit", "--close")


def record_backup(executable, directory, photo_directory):
    """Record a backup with a sealed day, two open days, users, a policy, an audit and an exclusion."""
    scratch_path, backdated_path = directory / "scratch.zip", directory / "backdated.zip"
    maskmap = create_runner(executable, directory / "first")
    maskmap("city", *scenario.write_city(directory))
    maskmap("run", scenario.write_delivery(directory, scenario.SEALED_DAY, photo_directory))
    maskmap("backup", scratch_path)
    backdate_days(scratch_path, backdated_path)

    maskmap = create_runner(executable, directory / "second")
    maskmap("restore", backdated_path)
    deliveries = [scenario.write_delivery(directory, day, photo_directory) for day in scenario.OPEN_DAYS]
    with (deliveries[-1] / "captures.csv").open("a") as captures:  # a failing camera, for /api/cameras
        for index in range(30):
            captures.write(f"\n{index},{scenario.OPEN_DAYS[-1]} 09:{index:02}:00,555,0116,,,photos/no_face.jpg")
    maskmap("run", *deliveries)
    maskmap("exclude", "0123", "--from", scenario.OPEN_DAYS[0], "--reason", "Covered lens")
    maskmap("policy", "add", "Decree", "--from", scenario.OPEN_DAYS[0], "--line", "0116", "--region", "São Brás")
    maskmap("audit", deliveries[0], "--size", 120, "--seed", 1)
    label_audit(maskmap, scratch_path)
    for role in ("viewer", "admin"):
        maskmap("user", "add", role, "--role", role, stdin_text=scenario.PASSWORD)
    expected = {
        "admin_token": maskmap("user", "token", "admin").strip(),
        "policies": maskmap("policy", "list"),
        "exports": {by: maskmap("export", "--by", by).splitlines() for by in scenario.GROUPINGS},
    }
    maskmap("backup", scratch_path)
    with zipfile.ZipFile(scratch_path) as archive:
        version = json.loads(archive.read("maskmap.json"))["version"]
    (scenario.FIXTURE_DIRECTORY / f"backup-{version}.zip").write_bytes(scratch_path.read_bytes())
    save_fixture(f"backup-{version}", expected)


def record_interfaces(executable, directory, photo_directory):
    """Record the commands, the OpenAPI operations and the columns of every table."""
    script_path = Path(__file__).with_name("cli_surface.py")
    commands = subprocess.check_output([executable.with_name("python"), "-I", script_path])
    save_fixture("commands", json.loads(commands))

    maskmap = create_runner(executable, directory / "home")
    command_tables = scenario.run_photo_commands(maskmap, directory, photo_directory)
    save_fixture("command-columns", {name: scenario.describe_columns(rows) for name, rows in command_tables.items()})

    maskmap("restore", scenario.FIXTURE_DIRECTORY / "backup-0002.zip")
    with scenario.connect_as_admin(maskmap, "0002") as client:
        save_fixture("openapi", scenario.describe_openapi(client.get("/api/openapi.json").json()))
        rest_tables = scenario.fetch_rest_tables(client, photo_directory)
    save_fixture("rest-columns", {name: scenario.describe_columns(rows) for name, rows in rest_tables.items()})


def record_models(executable, directory, photo_directory):
    """Record the file and tensor names of a directory made by `maskmap train`."""
    labelled_directory = scenario.write_labelled_photos(directory / "labelled", photo_directory)
    maskmap = create_runner(executable, directory / "home")
    maskmap("train", labelled_directory, "--out", directory / "models", "--network", "classifier", "--samples", 2)
    paths = sorted((directory / "models").iterdir())
    save_fixture("model-directory", {path.name: scenario.describe_model_file(path) for path in paths})


def main():
    recorders = {"backup": record_backup, "interfaces": record_interfaces, "models": record_models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("executable", type=Path)
    parser.add_argument("fixtures", nargs="+", choices=recorders)
    arguments = parser.parse_args()
    executable = arguments.executable.absolute()
    for name in arguments.fixtures:
        with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryDirectory() as photo_directory:
            Path(directory).chmod(0o755)  # under root, PostgreSQL runs as another user
            os.chdir(directory)  # released worker processes would import `etl` from a working directory that has one
            recorders[name](executable, Path(directory), factories.write_photos(Path(photo_directory)))


if __name__ == "__main__":
    main()
