"""An edition as CSV tables, and the Frictionless data package that describes them."""

import hashlib
from typing import Any

import orjson
import pandas as pd

from analysis.export.writers import serialize_csv
from analysis.public_site.edition import MAX_PERCENT, MIN_PERCENT, ROUNDING_STEP, Edition, Percent
from analysis.statistics.standardisation import DAY_TYPES

RATE_FIELD = {"type": "number", "constraints": {"minimum": MIN_PERCENT / 100, "maximum": MAX_PERCENT / 100}}
FIELDS: dict[str, dict[str, Any]] = {
    "line": {"type": "string", "description": "The line's short name; ' precedes a leading =, +, - or @."},
    "name": {"type": "string", "description": "The line's long name."},
    "day_type": {"type": "string", "constraints": {"enum": DAY_TYPES}, "description": "By the calendar."},
    "hour": {"type": "integer", "constraints": {"minimum": 0, "maximum": 23}, "description": "Local time."},
    "rate": RATE_FIELD | {"description": "The share of passengers who wore a mask properly."},
    **{f"{name}_rate": RATE_FIELD | {"description": f"The same, on a {name}."} for name in DAY_TYPES},
    "first_day": {"type": "date", "description": "The first day of the period."},
    "last_day": {"type": "date", "description": "The last day of the period."},
    "data": {"type": "string", "description": "Marks simulated data, which describes no real passenger."},
}


def build_data_files(edition: Edition) -> dict[str, bytes]:
    """Return the content of each file, by its path in the site."""
    line_rows = [
        (line.name, line.long_name, *map(_to_rate, (line.overall, *line.by_day_type))) for line in edition.lines
    ]
    hour_rows = [
        (line.name, day_type, hour, _to_rate(percents[index]))
        for line in edition.lines
        for index, day_type in enumerate(DAY_TYPES)
        for hour, percents in enumerate(line.by_hour)
        if percents[index] is not None
    ]
    tables = {
        "lines": pd.DataFrame(line_rows, columns=["line", "name", "rate", *(f"{name}_rate" for name in DAY_TYPES)]),
        "hours": pd.DataFrame(hour_rows, columns=["line", "day_type", "hour", "rate"]),
    }
    constants = {"first_day": edition.period.start.isoformat(), "last_day": edition.period.end.isoformat()}
    if edition.is_simulated:
        constants["data"] = "simulated"

    files, resources = {}, []
    for name, table in tables.items():
        table = table.assign(**constants)
        path = f"data/{name}.csv"
        files[path] = b"".join(serialize_csv([table]))
        resources.append(_describe_resource(name, path, table.columns.tolist(), files[path]))
    package = _describe_package(edition) | {"resources": resources}
    return files | {"datapackage.json": orjson.dumps(package, option=orjson.OPT_INDENT_2)}


def _to_rate(percent: Percent) -> float:
    return float("nan") if percent is None else percent / 100


def _describe_resource(name: str, path: str, columns: list[str], content: bytes) -> dict[str, Any]:
    return {
        "name": name,
        "path": path,
        "profile": "tabular-data-resource",
        "format": "csv",
        "mediatype": "text/csv",
        "encoding": "utf-8",
        "dialect": {"delimiter": ",", "lineTerminator": "\n"},
        "bytes": len(content),
        "hash": f"sha256:{hashlib.sha256(content).hexdigest()}",
        "schema": {
            "fields": [{"name": column, **FIELDS[column]} for column in columns],
            "primaryKey": [column for column in columns if column in ("line", "day_type", "hour")],
        },
    }


def _describe_package(edition: Edition) -> dict[str, Any]:
    return {
        "profile": "tabular-data-package",
        "name": "maskmap-simulated" if edition.is_simulated else "maskmap",
        "title": "Mask wearing by bus line" + (" (simulated data)" if edition.is_simulated else ""),
        "description": (
            f"Rates for {edition.period}, estimated from turnstile photos and corrected for misclassification. "
            f"They have random noise, and are rounded to {ROUNDING_STEP / 100}. {MIN_PERCENT / 100} includes all lower "
            f"rates, and {MAX_PERCENT / 100} all higher ones. A rate of fewer than {edition.min_judged_count} "
            "boardings is blank in lines, and absent from hours."
        ),
    }
