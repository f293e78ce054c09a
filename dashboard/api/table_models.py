"""The rows of the tables of estimates, for OpenAPI. The tables are streamed, so only tests validate them."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

FILE_SCHEMA = {"type": "string", "format": "binary"}

Share = Annotated[float | None, Field(ge=0, le=1)]
Difference = Annotated[float | None, Field(ge=-1, le=1)]
Count = Annotated[int | None, Field(ge=0)]


class CountRow(BaseModel):
    """A row has only the groupings in `by`. A withheld value is null. `_low` and `_high` bound a 95% interval."""

    day: date | None = None
    week: date | None = Field(None, description="Its Monday")
    month: str | None = Field(None, examples=["2020-07"])
    weekday: int | None = Field(None, ge=1, le=7, description="Monday is 1")
    hour: int | None = Field(None, ge=0, le=23)
    line: str | None = None
    region: str | None = None
    region_id: int | None = Field(None, description="With `region`")
    district: str | None = None
    stop: str | None = None
    stop_id: str | None = Field(None, description="With `stop`: its id in the GTFS feed")
    longitude: float | None = Field(None, description="With `stop`")
    latitude: float | None = Field(None, description="With `stop`")
    hexagon: str | None = Field(None, description="An H3 index")
    operator: str | None = None
    group: str | None = None
    vehicle: str | None = None

    events: Count = Field(description="Passengers")
    judged: Count = Field(description="Passengers whose verdict is mask, incorrect or none")
    mask: Count
    incorrect: Count
    none: Count
    rate: Share = Field(description="mask / judged")
    rate_low: Share
    rate_high: Share
    status: Literal["ok", "too_few"]
    corrected: Share = Field(description="The rate, corrected for the model's errors")
    corrected_low: Share
    corrected_high: Share
    audit: Literal["audited", "unaudited"]
    caution: str = Field(description="Any of weak, low_coverage, incomplete and missing_lines, with spaces between")
    incorrect_share: Share
    incorrect_low: Share
    incorrect_high: Share
    none_share: Share
    none_low: Share
    none_high: Share
    represented: Share = Field(description="The share of the usual passengers whose lines were not missing")
    data: Literal["simulated"] | None = Field(None, description="Only in the demo")

    selection: str = Field(description="The query that gives this table")
    revision: int
    model: str
    version: str


class ChangeRow(CountRow):
    """A row of counts, with the earlier period's figures and the like-for-like changes."""

    events_before: Count
    judged_before: Count
    rate_before: Share
    rate_low_before: Share
    rate_high_before: Share
    corrected_before: Share
    change: Difference
    change_low: Difference
    change_high: Difference
    corrected_change: Difference
    corrected_change_low: Difference
    corrected_change_high: Difference
    mix_change: float | None = Field(description="corrected - corrected_before - corrected_change")


class TeamRow(CountRow):
    """The counts of the stop and the hour that a team is sent to."""

    team: int
    reach: float = Field(description="Passengers a day without a properly worn mask")
    reach_incorrect: float
    reach_none: float
    message: Literal["incorrect", "none"]


class ScorecardRow(CountRow):
    """A row of counts, compared with the target."""

    target: float
    gap: Difference = Field(description="corrected - target")
    standing: Literal["below", "unclear", "above", "too_few"]
    days: int = Field(description="Days whose rate is not withheld")
    days_below: int = Field(description="Days whose corrected interval is entirely below the target")


class FeatureCollection(BaseModel):
    """GeoJSON. A feature's properties are a row, and `about` has the provenance."""

    type: Literal["FeatureCollection"]
    about: dict[str, str | int]
    features: list[dict[str, Any]]
