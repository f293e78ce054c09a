import pytest

from core.errors import UsageError
from core.settings import get_secret_value, read_settings


@pytest.fixture
def load_settings(tmp_path, monkeypatch):
    """Return a function that reads the settings from a TOML text and environment variables."""

    def write_and_read(toml="", *, encoding="utf-8", demo=False, **variables):
        (tmp_path / "maskmap.toml").write_text(toml, encoding)
        for name, value in {"home": tmp_path, **variables}.items():
            monkeypatch.setenv(f"MASKMAP_{name.upper()}", str(value))
        return read_settings(demo=demo)

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line", ["min_judged = 20", 'MIN_JUDGED="20"\r\n', "MASKMAP_MIN_JUDGED = 20", "min-judged=20"])
def test_config_key_spellings_are_equivalent(load_settings, line, encoding):
    assert load_settings(line, encoding=encoding).min_judged_count == 20


def test_environment_overrides_the_config_file(load_settings, tmp_path):
    toml = 'min_judged = 20\ndevice = "cuda"\nkeep_days = 7\nmodels = "tuned"\ncolumns = {when = "time"}'
    settings = load_settings(toml, min_judged=30, device="cpu", keep_days="")
    assert (settings.min_judged_count, settings.device, settings.retention_days) == (30, "cpu", 7)
    assert settings.model_directory == tmp_path / "tuned"
    assert settings.column_mapping == {"when": "time"}


def test_secrets_are_read_from_files(load_settings, tmp_path):
    (tmp_path / "database").write_text("postgresql://file\n")
    (tmp_path / "broker").write_text("valkey://file\n")
    toml = 'database_url_file = "database"\nbroker_url = "valkey://toml"'
    settings = load_settings(toml, broker_url_file=tmp_path / "broker")
    assert get_secret_value(settings.database_url) == "postgresql://file"
    assert get_secret_value(settings.broker_url) == "valkey://file"


@pytest.mark.parametrize("value", ["0.925", '"0,925"', '"92.5%"', '" 92,5 % "'])
def test_target_is_a_fraction_or_a_percentage(load_settings, value):
    assert load_settings(f"target = {value}").target_rate == 0.925


def test_smtp_url_is_valid_without_alert_recipients(load_settings):
    assert load_settings(smtp_url="smtp://mail?from=maskmap@city.example").alert_recipients == ""


def test_publish_directory_starts_at_home_and_is_unset_in_the_demo(load_settings, tmp_path):
    assert load_settings('publish = "site"').publish_directory == tmp_path / "site"
    assert load_settings('publish = "site"', demo=True).publish_directory is None


def test_tile_credit_defaults_to_the_host_name(load_settings):
    assert load_settings(tiles="https://{s}.tiles.example/{z}/{x}/{y}.png").tile_credit == "tiles.example"
    assert load_settings(tiles_credit="City maps").tile_credit == "City maps"


def test_demo_ignores_the_configured_services(load_settings, tmp_path):
    settings = load_settings('database_url = "postgresql://real"\nmin_judged = 20', demo=True, broker_url="valkey://b")
    assert (settings.database_url, settings.broker_url, settings.min_judged_count) == (None, None, 20)
    assert settings.data_directory == tmp_path / "demo"


@pytest.mark.parametrize(
    ("toml", "variables", "expected_message"),
    [
        ("min_jugded = 20", {}, "Did you mean 'min_judged'"),
        ("min_judged: 20", {}, "not valid TOML.*line 1"),
        ("min_judged = 1\nMIN_JUDGED = 2", {}, "set twice"),
        ('home = "/elsewhere"', {}, "'home' is not a valid key"),
        ("min_judged = 0", {}, r"MASKMAP_MIN_JUDGED \(in .*maskmap.toml\)"),
        ('smtp_url_file = "absent"', {}, "MASKMAP_SMTP_URL_FILE: cannot read"),
        ("", {"broker_url": "a", "broker_url_file": "b"}, "not both"),
        ("", {"min_judged": "few"}, "MASKMAP_MIN_JUDGED: "),
        ("", {"columns": "time=when"}, "must be JSON"),
        ("", {"alert_to": "it@city.example"}, "MASKMAP_ALERT_TO requires MASKMAP_SMTP_URL"),
        ("", {"target": "90"}, "MASKMAP_TARGET: expected a fraction .* such as 90%, got '90'"),
        ("", {"smtp_url": "smtp://x"}, "from=ADDRESS"),
        ("target = 90", {}, "MASKMAP_TARGET .* expected a fraction"),
        *[("", {"target": text}, "MASKMAP_TARGET") for text in ("0", "101%", "-0.5", "nan", "high")],
    ],
)
def test_invalid_setting_is_named(load_settings, toml, variables, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        load_settings(toml, **variables)
