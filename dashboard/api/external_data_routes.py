"""The REST endpoints for imported data: quintiles of regions, series, and an earlier system's rates."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, model_validator

from analysis import external_data
from analysis.export import writers
from analysis.export.export_service import MEDIA_TYPES, blank_withheld_denominators
from analysis.query_params import SelectionParams, reject_unknown_params
from analysis.rate_repository import RateRepository, RateRepositoryProvider
from dashboard.api.response_models import Row
from dashboard.api.table_models import FILE_SCHEMA, Count, Share
from db.repositories import imports

FileFormat = Literal["csv", "json"]


class TableParams(SelectionParams):
    locale: str = Field("", description="Write CSV for this locale's spreadsheets, such as pt-BR")

    @model_validator(mode="before")
    @classmethod
    def reject_unknown_names(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        reject_unknown_params(values, {field.alias or name for name, field in cls.model_fields.items()})
        return values


class QuintileParams(TableParams):
    attribute: str = Field(description="A name from /api/imports, such as income")


class SeriesParams(TableParams):
    series: str | None = Field(None, description="A name from /api/imports; by default, every series")


class ImportRecord(BaseModel):
    id: int
    kind: imports.ImportKind
    source: str
    imported_at: datetime
    names: list[str]
    value_count: int


class QuintileRow(Row):
    """A row also has the other estimate columns of /counts."""

    quintile: int = Field(ge=1, le=5, description="1 has the lowest values")
    value_low: float
    value_high: float
    region_count: int
    corrected: Share
    corrected_low: Share
    corrected_high: Share


class SeriesRow(Row):
    series: str
    first_day: date
    last_day: date
    value: float


class EarlierCountRow(Row):
    system: str
    day: date
    judged: Count
    mask: Count
    rate: Share = Field(description="mask / judged, uncorrected")


def _describe_responses(array_type: object) -> dict[int | str, dict[str, Any]]:
    return {200: {"model": array_type, "content": {MEDIA_TYPES["csv"]: {"schema": FILE_SCHEMA}}}}


def create_external_data_router(provider: RateRepositoryProvider) -> APIRouter:
    router = APIRouter()

    def get_repository(request: Request) -> RateRepository:
        return provider.get_current(perturbed=not request.user.has_role("analyst"))

    @router.get("/imports", name="imports", response_model=list[ImportRecord])
    def list_imports() -> Any:
        """The imports of external data, oldest first, with the names of their attributes, series or system."""
        with provider.engine.connect() as connection:
            return imports.fetch_imports(connection).to_dict("records")

    @router.get("/quintiles.{kind}", name="quintiles", responses=_describe_responses(list[QuintileRow]))
    def export_quintiles(request: Request, kind: FileFormat, params: Annotated[QuintileParams, Query()]) -> Response:
        """The rates of each fifth of the regions, from the lowest values of `attribute` to the highest."""
        repository = get_repository(request)
        selection = params.build_selection(repository.city_metadata)
        table = external_data.estimate_quintiles(repository, selection, params.attribute)
        table = blank_withheld_denominators(table, blank_events=repository.is_perturbed)
        return _build_response(table, kind, params.locale)

    @router.get("/series.{kind}", name="series", responses=_describe_responses(list[SeriesRow]))
    def export_series(request: Request, kind: FileFormat, params: Annotated[SeriesParams, Query()]) -> Response:
        """The imported series, for the periods that overlap the dates. They are city-wide, whatever is selected."""
        repository = get_repository(request)
        table = external_data.get_series(repository, params.build_selection(repository.city_metadata), params.series)
        return _build_response(table, kind, params.locale)

    @router.get("/earlier-counts.{kind}", name="earlier_counts", responses=_describe_responses(list[EarlierCountRow]))
    def export_earlier_counts(request: Request, kind: FileFormat, params: Annotated[TableParams, Query()]) -> Response:
        """The daily counts and uncorrected rates of earlier systems. A selection of hours or regions has none."""
        repository = get_repository(request)
        table = external_data.get_earlier_rates(repository, params.build_selection(repository.city_metadata))
        return _build_response(table, kind, params.locale)

    return router


def _build_response(table: pd.DataFrame, kind: FileFormat, locale: str) -> Response:
    blocks = writers.serialize_csv([table], locale) if kind == "csv" else writers.serialize_json([table], {})
    return Response(b"".join(blocks), media_type=MEDIA_TYPES[kind])
