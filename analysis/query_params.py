"""One model of the parameters of a page's URL, a REST request and the `export` command."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, model_validator

from analysis.city_metadata import CityMetadata
from analysis.errors import SelectionError
from analysis.name_resolution import narrow_selection, resolve_names
from analysis.statistics.period_comparison import get_preceding_period
from core.selection import Selection
from db.aggregates.aggregate_queries import GROUPINGS
from db.repositories.policies import Policy

QueryParams = Mapping[str, Sequence[str]]  # the values of each parameter
type RawValue = str | Sequence[str]

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MAX_POLICY_NAME_LENGTH = 80
DEFAULT_TEAM_COUNT, MAX_TEAM_COUNT = 10, 100


def get_last_value(query_params: QueryParams, name: str) -> str:
    """Return the last value of the parameter `name`, or an empty string."""
    return _get_last_text(query_params.get(name, ""))


def _get_last_text(value: RawValue) -> str:
    if isinstance(value, str):
        return value.strip()
    return value[-1].strip() if value else ""


def _split_values(values: Sequence[str]) -> list[str]:
    return [part.strip().lower() for value in values for part in value.split(",") if part.strip()]


def parse_grouping(values: Sequence[str]) -> tuple[str, ...]:
    by = tuple(dict.fromkeys(_split_values(values)))
    for name in by:
        if name not in GROUPINGS:
            raise SelectionError(
                "Cannot group by “{name}”. Choose from {known}.", name=name, known=", ".join(GROUPINGS)
            )
    return by


def _parse_date(value: RawValue) -> date | None:
    if not (text := _get_last_text(value)):
        return None
    match = re.fullmatch(r"((?:19|20|21)\d\d)[-/.]?(\d\d?)[-/.]?(\d\d?)", text)
    year, month, day = map(int, match.groups()) if match else (0, 0, 0)
    try:
        return date(year, month, day)
    except ValueError:
        raise SelectionError("“{text}” is not a date. Write it year first, like 2020-07-13.", text=text) from None


def _parse_period(value: RawValue) -> int | None:
    if (text := _get_last_text(value)) in ("", "all"):
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,3}", text):
        raise SelectionError("“{text}” is not a period. Give a number of days, or “all”.", text=text)
    return int(text)


def _parse_hour_range(value: RawValue) -> tuple[int, int] | None:
    if not (text := _get_last_text(value)):
        return None
    match = re.fullmatch(r"(\d\d?)h?(?:\s*[-\N{EN DASH}]\s*(\d\d?)h?)?", text)
    if not match or max(int(match[1]), int(match[2] or 0)) > 23:
        raise SelectionError("“{text}” is not a range of hours. Write it like 6-9, from 0 to 23.", text=text)
    return int(match[1]), int(match[2] or match[1])


def _parse_weekdays(values: Sequence[str]) -> list[int]:
    return sorted({_parse_weekday(text) for text in _split_values(values)})


def _parse_weekday(text: str) -> int:
    for iso_weekday, name in enumerate(WEEKDAYS, 1):
        if text == str(iso_weekday) or (len(text) >= 2 and name.startswith(text)):
            return iso_weekday
    raise SelectionError("“{text}” is not a weekday. Write mon to sun, or 1 (Monday) to 7.", text=text)


def _parse_team_count(value: RawValue) -> int:
    text = _get_last_text(value) or str(DEFAULT_TEAM_COUNT)
    if not re.fullmatch(r"[0-9]{1,3}", text) or not 1 <= int(text) <= MAX_TEAM_COUNT:
        raise SelectionError("Ask for between 1 and {limit} teams.", limit=MAX_TEAM_COUNT)
    return int(text)


def _parse_target(value: RawValue) -> float | None:
    if not (text := _get_last_text(value)):
        return None
    if not re.fullmatch(r"0?[.,][0-9]{1,9}", text) or not (target := float(text.replace(",", "."))):
        raise SelectionError("“{text}” is not a target. Give a rate between 0 and 1, like 0.9.", text=text)
    return target


def _check_date_order(start_date: date | None, end_date: date | None) -> None:
    if start_date and end_date and start_date > end_date:
        raise SelectionError("The first day, {first}, is after the last, {last}.", first=start_date, last=end_date)


STRING_SCHEMA = WithJsonSchema({"type": "string"})
STRING_LIST_SCHEMA = WithJsonSchema({"type": "array", "items": {"type": "string"}})
DateParam = Annotated[date | None, BeforeValidator(_parse_date), STRING_SCHEMA]


class SelectionParams(BaseModel):
    """The filters. Validation raises `SelectionError`, whose message pages translate. Other parameters are ignored."""

    start_date: DateParam = Field(None, alias="from", description="The first day, such as 2020-07-01")
    end_date: DateParam = Field(None, alias="to", description="The last day, included")
    period_days: Annotated[int | None, BeforeValidator(_parse_period), STRING_SCHEMA] = Field(
        None, alias="period", description="Instead of `from`: this many days, up to the latest"
    )
    hours: Annotated[tuple[int, int] | None, BeforeValidator(_parse_hour_range), STRING_SCHEMA] = Field(
        None, alias="hour", description="6-9 is from 06:00 to 09:59"
    )
    weekdays: Annotated[list[int], BeforeValidator(_parse_weekdays), STRING_LIST_SCHEMA] = Field(
        [], alias="weekday", description="mon to sun"
    )
    lines: list[str] = Field([], alias="line")
    regions: list[str] = Field([], alias="region")
    districts: list[str] = Field([], alias="district")
    operators: list[str] = Field([], alias="operator", description="An agency of the GTFS feed")
    groups: list[str] = Field([], alias="group", description="A group of lines, from `maskmap city --groups`")

    @model_validator(mode="after")
    def check_dates(self) -> Self:
        _check_date_order(self.start_date, self.end_date)
        return self

    def build_selection(self, metadata: CityMetadata) -> Selection:
        """Resolve the period and the names against `metadata`."""
        start_date, end_date = self.start_date, self.end_date
        if self.period_days and not start_date:
            end_date = end_date or metadata.latest_day
            start_date = end_date and end_date - timedelta(days=self.period_days - 1)
        selection = Selection(
            start_date=start_date,
            end_date=end_date,
            hours=self.hours or Selection.hours,
            weekdays=tuple(self.weekdays),
            lines=resolve_names(self.lines, metadata.line_names),
            regions=resolve_names(self.regions, metadata.region_districts),
        )
        return narrow_selection(
            selection, metadata, districts=self.districts, operators=self.operators, groups=self.groups
        )


def list_param_names(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())


SELECTION_PARAMS = list_param_names(SelectionParams)


def reject_unknown_params(names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise SelectionError if one of `names` is not in `known_names`, so that a misspelt filter is not ignored."""
    if unknown_names := set(names).difference(known_names):
        raise SelectionError("There is no parameter “{text}”.", text=min(unknown_names))


class BaselineParams(BaseModel):
    """The earlier period of a comparison."""

    baseline_start_date: DateParam = Field(None, alias="before_from", description="For changes: its first day")
    baseline_end_date: DateParam = Field(None, alias="before_to", description="For changes: its last day")

    def build_baseline(self, selection: Selection) -> Selection:
        """Return `selection` over the baseline dates, or by default over the period just before its own."""
        start_date, end_date = self.baseline_start_date, self.baseline_end_date
        _check_date_order(start_date, end_date)
        if start_date and end_date:
            return replace(selection, start_date=start_date, end_date=end_date)
        if start_date or end_date or not (selection.start_date and selection.end_date):
            raise SelectionError("A comparison needs the first and the last day of each period.")
        return get_preceding_period(selection)


class ExportParams(BaselineParams, SelectionParams):
    """The parameters of an export. An unknown one is an error, so that a misspelt filter is not ignored."""

    group_by: Annotated[list[str], BeforeValidator(parse_grouping)] = Field(
        [], alias="by", description=", ".join(GROUPINGS)
    )
    locale: Annotated[str, BeforeValidator(_get_last_text)] = Field(
        "", description="Write CSV for this locale's spreadsheets, such as pt-BR"
    )
    team_count: Annotated[int, BeforeValidator(_parse_team_count), STRING_SCHEMA] = Field(
        "", alias="teams", validate_default=True, description=f"For teams: how many, by default {DEFAULT_TEAM_COUNT}"
    )
    target: Annotated[float | None, BeforeValidator(_parse_target), STRING_SCHEMA] = Field(
        None, description="For the scorecard: a rate such as 0.9, by default MASKMAP_TARGET"
    )

    @model_validator(mode="before")
    @classmethod
    def reject_unknown_names(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        reject_unknown_params(values, list_param_names(cls))
        return values


def parse_selection(query_params: QueryParams, metadata: CityMetadata) -> Selection:
    return SelectionParams.model_validate(query_params).build_selection(metadata)


def parse_baseline_selection(query_params: QueryParams, selection: Selection) -> Selection:
    return BaselineParams.model_validate(query_params).build_baseline(selection)


def parse_team_count(query_params: QueryParams) -> int:
    return _parse_team_count(get_last_value(query_params, "teams"))


def parse_policy(query_params: QueryParams, metadata: CityMetadata) -> Policy:
    """Return the policy given by `name`, `from`, `to`, `line` and `region`."""
    name = get_last_value(query_params, "name")
    scope = parse_selection(query_params, metadata)
    if scope.start_date is None or not 0 < len(name) <= MAX_POLICY_NAME_LENGTH or not name.isprintable():
        raise SelectionError("Give a first day, and a name of up to {limit} characters.", limit=MAX_POLICY_NAME_LENGTH)
    return Policy(name, scope.start_date, scope.end_date, scope.lines, scope.regions)


def to_query_params(selection: Selection) -> dict[str, list[str]]:
    """Return the parameters that `parse_selection` converts to `selection`."""
    query_params = {
        "from": [selection.start_date.isoformat()] if selection.start_date else [],
        "to": [selection.end_date.isoformat()] if selection.end_date else [],
        "hour": ["{}-{}".format(*selection.hours)] if selection.hours != Selection.hours else [],
        "weekday": [WEEKDAYS[iso_weekday - 1][:3] for iso_weekday in selection.weekdays],
        "line": list(selection.named_lines),
        "region": list(selection.named_regions),
        "district": list(selection.districts),
        "operator": list(selection.operators),
        "group": list(selection.groups),
    }
    return {name: values for name, values in query_params.items() if values}
