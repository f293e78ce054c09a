"""Settings, from environment variables, secret files and `maskmap.toml`. docs/commands.md describes each."""

import difflib
import os
import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from core.errors import UsageError
from core.paths import BUNDLED_MODEL_DIRECTORY

ENVIRONMENT_PREFIX = "MASKMAP_"
CONFIG_FILE_NAME = "maskmap.toml"
FILE_SUFFIX = "_FILE"  # a secret's name with this suffix gives the path of a file that holds its value
DEMO_TARGET_RATE = 0.85
PATH_VARIABLES = ("MASKMAP_MODELS", "MASKMAP_PUBLISH", "MASKMAP_ALERT_CA")

ExpandedPath = Annotated[Path, AfterValidator(Path.expanduser)]
ColumnName = Literal["event", "date", "time", "vehicle", "line", "latitude", "longitude", "photo"]


def _get_default_data_directory() -> Path:
    return platformdirs.user_data_path("maskmap")


def _parse_rate(value: object) -> float | None:
    """Parse a fraction (`0.9`) or a percentage (`90%`), with a decimal point or comma."""
    if value is None:
        return None
    if match := re.fullmatch(r"(\d*[.,]?\d+)\s*(%?)", str(value).strip()):
        rate = Decimal(match[1].replace(",", ".")) / (100 if match[2] else 1)
        if 0 < rate <= 1:
            return float(rate)
    raise ValueError(f"expected a fraction in (0, 1] such as 0.9, or a percentage such as 90%, got {value!r}")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENVIRONMENT_PREFIX, env_ignore_empty=True, frozen=True)

    data_directory: ExpandedPath = Field(default_factory=_get_default_data_directory, validation_alias="MASKMAP_HOME")
    database_url: SecretStr | None = None
    dashboard_password: SecretStr | None = None
    model_directory: ExpandedPath = Field(default=BUNDLED_MODEL_DIRECTORY, validation_alias="MASKMAP_MODELS")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    min_judged_count: int = Field(default=10, ge=1, validation_alias="MASKMAP_MIN_JUDGED")
    target_rate: Annotated[float | None, BeforeValidator(_parse_rate)] = Field(
        default=None, validation_alias="MASKMAP_TARGET"
    )
    publish_directory: ExpandedPath | None = Field(default=None, validation_alias="MASKMAP_PUBLISH")
    date_order: Literal["dmy", "mdy"] | None = None
    column_mapping: dict[str, ColumnName] = Field(default={}, validation_alias="MASKMAP_COLUMNS")
    photo_name_pattern: str | None = Field(default=None, validation_alias="MASKMAP_PHOTO_NAMES")
    retention_days: int = Field(default=35, ge=1, le=3650, validation_alias="MASKMAP_KEEP_DAYS")
    inbox_retention_days: int | None = Field(default=None, ge=1, le=3650, validation_alias="MASKMAP_KEEP_PHOTOS_DAYS")
    broker_url: SecretStr | None = None
    worker_timeout_seconds: float = Field(default=120, gt=0, validation_alias="MASKMAP_WORKER_PATIENCE")
    webhook_url: SecretStr | None = None
    smtp_url: SecretStr | None = None
    alert_recipients: str = Field(default="", validation_alias="MASKMAP_ALERT_TO")
    alert_ca_path: ExpandedPath | None = Field(default=None, validation_alias="MASKMAP_ALERT_CA")
    language: str = Field(default="en", pattern=r"^(?i:en|pt)([-_].*)?$")
    tile_url: str | None = Field(
        default=None, pattern=r"^https?://[\w.{}:-]+/.*\{z\}", validation_alias="MASKMAP_TILES"
    )
    tile_attribution: str = Field(default="", validation_alias="MASKMAP_TILES_CREDIT")
    tile_licence_url: str | None = Field(
        default=None, pattern=r"^https?://\S+$", validation_alias="MASKMAP_TILES_LICENCE"
    )

    @model_validator(mode="after")
    def _validate_email_settings(self) -> Self:
        if self.alert_recipients and not self.smtp_url:
            raise UsageError("MASKMAP_ALERT_TO requires MASKMAP_SMTP_URL.")
        has_sender = "from" in parse_qs(urlsplit(get_secret_value(self.smtp_url) or "").query)
        if self.smtp_url and not (self.alert_recipients or has_sender):
            raise UsageError(
                "MASKMAP_SMTP_URL requires MASKMAP_ALERT_TO for alerts, or ?from=ADDRESS for reports alone."
            )
        return self

    @property
    def tile_credit(self) -> str:
        """The attribution to show on maps: MASKMAP_TILES_CREDIT, or else the tile server's host name."""
        tile_host = urlsplit(self.tile_url or "").hostname or ""
        return self.tile_attribution.strip() or tile_host.rpartition("}.")[2]

    @property
    def audit_photo_directory(self) -> Path:
        return self.data_directory / "audits"

    @property
    def rejects_directory(self) -> Path:
        return self.data_directory / "rejects"


class DemoSettings(Settings):
    """The settings of the simulated city, whose dashboard needs no credential."""


# Each environment variable, with the keyword by which `Settings` takes it.
KEYWORDS = {
    str(field.validation_alias or f"{ENVIRONMENT_PREFIX}{name.upper()}"): str(field.validation_alias or name)
    for name, field in Settings.model_fields.items()
}
SECRET_VARIABLES = [
    f"{ENVIRONMENT_PREFIX}{name.upper()}"
    for name, field in Settings.model_fields.items()
    if field.annotation == SecretStr | None
]


def get_secret_value(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def read_settings(*, demo: bool) -> Settings:
    """Return the settings. The environment overrides the configuration file.

    With `demo`, use the demo's own data directory and database, with no broker, alert channel or public site.
    """
    data_directory = Path(os.environ.get("MASKMAP_HOME") or _get_default_data_directory()).expanduser()
    config_path = data_directory / CONFIG_FILE_NAME
    environment = {name: value for name, value in os.environ.items() if value}
    config_values = _read_config_file(config_path)
    config_values |= _read_secret_files(config_values, data_directory)
    values = config_values | _read_secret_files(environment, Path())
    arguments: dict[str, Any] = {
        KEYWORDS[name]: values[name] for name in KEYWORDS.keys() & values.keys() - environment.keys()
    }
    try:
        settings = Settings(**arguments)
    except ValidationError as error:
        messages = []
        for detail in error.errors():
            name = _get_variable_name(str(detail["loc"][0]))
            origin = f" (in {config_path})" if name in config_values and name not in environment else ""
            messages.append(f"{name}{origin}: {detail['msg'].removeprefix('Value error, ')}.")
        raise UsageError("\n".join(messages)) from None
    except SettingsError:
        raise UsageError('MASKMAP_COLUMNS must be JSON, such as {"afc_datetime": "time"}.') from None
    if not demo:
        return settings
    overrides = {KEYWORDS[name]: None for name in SECRET_VARIABLES} | {"publish_directory": None}
    demo_values = dict(settings) | overrides | {"data_directory": data_directory / "demo"}
    demo_values["target_rate"] = settings.target_rate or DEMO_TARGET_RATE
    return DemoSettings.model_construct(settings.model_fields_set, **demo_values)


def _get_variable_name(key: str) -> str:
    """Return the environment variable for `key`: MASKMAP_MIN_JUDGED for `min_judged`."""
    return ENVIRONMENT_PREFIX + key.upper().replace("-", "_").removeprefix(ENVIRONMENT_PREFIX)


def _read_config_file(path: Path) -> dict[str, Any]:
    """Return the values of the TOML file at `path` by environment variable, or none if it does not exist."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError, NotADirectoryError:
        return {}
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    valid_names = {*KEYWORDS, *(name + FILE_SUFFIX for name in SECRET_VARIABLES)} - {"MASKMAP_HOME"}
    values = {}
    for key, value in table.items():
        name = _get_variable_name(key)
        if name not in valid_names:
            valid_keys = [valid_name.removeprefix(ENVIRONMENT_PREFIX).lower() for valid_name in valid_names]
            suggestions = difflib.get_close_matches(key.lower(), valid_keys, 1)
            hint = f"Did you mean {suggestions[0]!r}?" if suggestions else "See docs/commands.md."
            raise UsageError(f"{path}: {key!r} is not a valid key. {hint}")
        if name in values:
            raise UsageError(f"{path}: {key!r} is set twice.")
        values[name] = value
    if isinstance(recipients := values.get("MASKMAP_ALERT_TO"), list):
        values["MASKMAP_ALERT_TO"] = ",".join(map(str, recipients))
    for name in PATH_VARIABLES:
        if isinstance(relative_path := values.get(name), str) and relative_path:
            values[name] = path.parent / Path(relative_path).expanduser()
    return {name: value for name, value in values.items() if value != ""}


def _read_secret_files(values: dict[str, Any], base_directory: Path) -> dict[str, str]:
    """Return each secret for which `values` names a file. Relative paths start at `base_directory`."""
    secrets = {}
    for name in SECRET_VARIABLES:
        if (file_name := values.get(name + FILE_SUFFIX)) is None:
            continue
        if name in values:
            raise UsageError(f"Set either {name} or {name}{FILE_SUFFIX}, not both.")
        path = base_directory / Path(str(file_name)).expanduser()
        try:
            secrets[name] = path.read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise UsageError(f"{name}{FILE_SUFFIX}: cannot read {path}: {cause}.") from None
        if not secrets[name]:
            raise UsageError(f"{name}{FILE_SUFFIX}: {path} is empty.")
    return secrets
