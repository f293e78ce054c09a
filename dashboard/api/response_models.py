"""The JSON responses of the endpoints that are not tables of estimates."""

from datetime import date, datetime
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field

from core.enums import Verdict
from dashboard.api.table_models import FILE_SCHEMA


def describe_json(response_type: object) -> dict[str, Any]:
    """Return the route options for JSON of `response_type`. A field that the endpoint omits stays absent."""
    return {"response_model": response_type, "response_model_exclude_unset": True}


def describe_file(media_type: str) -> dict[str, Any]:
    """Return the route options for a file of `media_type`."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {"schema": FILE_SCHEMA}}}}}


class ErrorResponse(BaseModel):
    detail: str | list[dict[str, Any]] = Field(description="A message or, with status 422, the invalid fields")


class ExtensibleModel(BaseModel, extra="allow"):
    """Later releases may add fields."""


class Row(ExtensibleModel):
    data: Literal["simulated"] | None = Field(None, description="Only in the demo")


class Line(Row):
    line: str
    long_name: str
    operator: str = Field(description="Blank if the feed names none")
    groups: list[str]
    route_ids: list[str] = Field(description="Of the latest GTFS feed that has the line")


class Region(Row):
    region_id: int
    region: str
    district: str
    is_current: bool = Field(description="False if only earlier boundaries have the region")


class Stop(Row):
    stop_id: str = Field(description="Its id in the GTFS feed")
    stop: str
    longitude: float
    latitude: float


class Campaign(Row):
    name: str
    first_day: date
    last_day: date | None
    lines: list[str] = Field(description="Empty means all")
    regions: list[str] = Field(description="Empty means all")


class Health(ExtensibleModel):
    status: Literal["ok", "degraded"]
    latest_day: date | None
    simulated: bool = False


class Face(ExtensibleModel):
    x: int
    y: int
    w: int
    h: int
    label: Verdict
    confidence: float


class Photo(ExtensibleModel):
    faces: list[Face]
    error: str | None = Field(None, description="Why the photo cannot be decoded")


class EventVerdict(ExtensibleModel):
    verdict: Verdict
    confidence: float | None
    quality: str | None
    photos: list[Photo]


class Run(ExtensibleModel):
    id: int
    folder: str
    started_at: datetime
    finished_at: datetime | None
    events: int | None
    known: int | None
    sealed: int | None
    rejected: int | None
    error: str | None
    status: str = Field(description="running, interrupted, failed, retracted or done")


class Day(Row):
    """A missing day has null counts."""

    day: date
    division: int | None = Field(description="The version of the regions' boundaries")
    loaded_at: datetime | None
    sealed: bool | None
    duplicate: int | None
    excluded: int | None
    mask: int | None
    incorrect: int | None
    none: int | None
    no_face: int | None
    unreadable: int | None
    unplaced: int | None
    model: str | None
    provisional: bool | None
    revision: int | None
    judged: int | None
    events: int | None
    read: int | None
    coverage: float | None
    missing: bool
    incomplete: bool
    low_coverage: bool


class FailingCamera(Row):
    vehicle: str
    fault: str = Field(description="dark, bright, blurred, blind or silent")
    share: float | None
    events: int
    line: str | None


class CameraProfile(Row):
    day: date
    vehicle: str
    event_count: int
    rotation_degrees: int
    aspect_correction: float
    has_region: bool
    static_face_count: int
    is_classifiable: bool
    is_excluded: bool


class RevisionDay(Row):
    revision: int
    created_at: datetime
    reason: str
    detail: str
    actor: str
    day: date
    events_before: int
    judged_before: int
    mask_before: int | None
    rate_before: float | None
    events_after: int
    judged_after: int
    mask_after: int | None
    rate_after: float | None


class AuditItem(ExtensibleModel):
    number: int
    photos: int
    label: str | None


class AuditSample(ExtensibleModel):
    id: int | None = Field(description="Null if no audit is open")
    items: list[AuditItem]
