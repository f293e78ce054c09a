"""Every released command, option and setting still exists, with its default. New ones may be added."""

from pathlib import Path

import pytest
from pydantic import SecretStr

from core.settings import Settings
from tests.golden import scenario
from tests.golden.cli_surface import describe_commands

RELEASED_COMMANDS = scenario.load_fixture("commands")
NOT_PINNED = object()
SMTP_URL = "smtp://mail.invalid:587?from=maskmap@example.org"
EMAIL_SETTINGS = {"MASKMAP_SMTP_URL": SMTP_URL, "MASKMAP_ALERT_TO": "analyst@example.org"}


@pytest.mark.parametrize("command_line", RELEASED_COMMANDS)
def test_command_accepts_released_parameters(command_line):
    actual_parameters = describe_commands()[command_line]
    released_parameters = RELEASED_COMMANDS[command_line]
    for name, expected in released_parameters.items():
        actual = actual_parameters[name]
        assert (actual["is_flag"], actual["default"]) == (expected["is_flag"], expected["default"]), name
        assert actual["is_repeatable"] >= expected["is_repeatable"], name
        assert not actual["choices"] or set(actual["choices"]) >= set(expected["choices"]), name
    for name, actual in actual_parameters.items():
        assert not actual["required"] or released_parameters[name]["required"], name


def load_setting_values():
    values = dict(Settings())
    return {name: value.get_secret_value() if isinstance(value, SecretStr) else value for name, value in values.items()}


@pytest.mark.parametrize(
    ("variable", "text", "expected_value", "expected_default"),
    [
        ("MASKMAP_HOME", "/srv/maskmap", Path("/srv/maskmap"), Path("/srv/data/maskmap")),
        ("MASKMAP_DATABASE_URL", "postgresql://db.invalid/maskmap", "postgresql://db.invalid/maskmap", None),
        ("MASKMAP_MODELS", "/srv/models", Path("/srv/models"), NOT_PINNED),
        ("MASKMAP_DEVICE", "cpu", "cpu", "auto"),
        ("MASKMAP_DEVICE", "cuda", "cuda", "auto"),
        ("MASKMAP_MIN_JUDGED", "17", 17, 10),
        ("MASKMAP_KEEP_DAYS", "18", 18, 35),
        ("MASKMAP_DATE_ORDER", "dmy", "dmy", None),
        ("MASKMAP_DATE_ORDER", "mdy", "mdy", None),
        ("MASKMAP_COLUMNS", '{"afc_datetime": "time"}', {"afc_datetime": "time"}, {}),
        ("MASKMAP_BROKER_URL", "valkey://broker.invalid:6379/0", "valkey://broker.invalid:6379/0", None),
        ("MASKMAP_WORKER_PATIENCE", "1.5", 1.5, 120),
        ("MASKMAP_WEBHOOK_URL", "https://hook.invalid/alerts", "https://hook.invalid/alerts", None),
        ("MASKMAP_SMTP_URL", SMTP_URL, SMTP_URL, None),
        ("MASKMAP_ALERT_TO", "analyst@example.org", "analyst@example.org", ""),
        ("MASKMAP_TILES", "https://tiles.invalid/{z}/{x}/{y}.png", "https://tiles.invalid/{z}/{x}/{y}.png", None),
        ("MASKMAP_TILES_CREDIT", "Tile credit", "Tile credit", ""),
    ],
)
def test_released_environment_variable_sets_one_field(monkeypatch, variable, text, expected_value, expected_default):
    monkeypatch.setenv("XDG_DATA_HOME", "/srv/data")
    defaults = load_setting_values()
    for name, value in (EMAIL_SETTINGS if variable in EMAIL_SETTINGS else {variable: text}).items():
        monkeypatch.setenv(name, value)
    values = load_setting_values()
    (field_name,) = [name for name in values if values[name] == expected_value != defaults[name]]
    assert expected_default is NOT_PINNED or defaults[field_name] == expected_default
