"""The REST endpoints for tables of estimates, in each file format."""

import asyncio
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from analysis.export.export_service import MEDIA_TYPES, TableName, export_table
from analysis.query_params import ExportParams
from analysis.rate_repository import RateRepositoryProvider
from dashboard.api.downloads import MAX_DOWNLOADS, DownloadResponse
from dashboard.api.table_models import FILE_SCHEMA, ChangeRow, CountRow, FeatureCollection, ScorecardRow, TeamRow

FileFormat = Literal["csv", "json", "xlsx", "geojson", "parquet", "gpkg"]
ExportQuery = Annotated[ExportParams, Query()]

REVISION_HEADER = "X-Maskmap-Revision"


def _describe_responses(array_type: object) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI response of a table whose JSON form has the type `array_type`."""
    content = {media_type: {"schema": FILE_SCHEMA} for kind, media_type in MEDIA_TYPES.items() if kind != "json"}
    content[MEDIA_TYPES["geojson"]] = {"schema": FeatureCollection.model_json_schema()}
    headers = {REVISION_HEADER: {"description": "The latest revision of the counts", "schema": {"type": "integer"}}}
    description = "The table. Every format has the columns of the JSON rows."
    return {200: {"model": array_type, "description": description, "content": content, "headers": headers}}


def create_export_router(provider: RateRepositoryProvider) -> APIRouter:
    router = APIRouter()
    semaphore = asyncio.Semaphore(MAX_DOWNLOADS)

    def stream_table(request: Request, params: ExportParams, kind: str, table_name: TableName) -> StreamingResponse:
        repository = provider.get_current(perturbed=not request.user.has_role("analyst"))
        city = repository.city_metadata.city
        prefix = "maskmap-simulated" if city.simulated else "maskmap"
        disposition = "inline" if kind == "json" else "attachment"
        headers = {
            "Content-Disposition": f'{disposition}; filename="{prefix}-{table_name}.{kind}"',
            REVISION_HEADER: str(city.revision),
        }
        open_content = partial(export_table, repository, params, kind, table_name)
        return DownloadResponse(open_content, semaphore, headers, MEDIA_TYPES[kind])

    @router.get("/counts.{kind}", name="counts", responses=_describe_responses(list[CountRow]))
    def export_counts(request: Request, kind: FileFormat, params: ExportQuery) -> StreamingResponse:
        """Counts and rates: the table of `maskmap export`."""
        return stream_table(request, params, kind, "counts")

    @router.get("/changes.{kind}", name="changes", responses=_describe_responses(list[ChangeRow]))
    def export_changes(request: Request, kind: FileFormat, params: ExportQuery) -> StreamingResponse:
        """The same table, with like-for-like changes from an earlier period: by default, the days just before."""
        return stream_table(request, params, kind, "changes")

    @router.get("/trend.{kind}", name="trend", responses=_describe_responses(list[CountRow]))
    def export_trend(request: Request, kind: FileFormat, params: ExportQuery) -> StreamingResponse:
        """A row for each day, over the seven days that end on it. The corrected shares are like for like."""
        return stream_table(request, params, kind, "trend")

    @router.get("/teams.{kind}", name="teams", responses=_describe_responses(list[TeamRow]))
    def export_teams(request: Request, kind: FileFormat, params: ExportQuery) -> StreamingResponse:
        """A stop and an hour for each of `teams` campaign teams."""
        return stream_table(request, params, kind, "teams")

    @router.get("/scorecard.{kind}", name="scorecard", responses=_describe_responses(list[ScorecardRow]))
    def export_scorecard(request: Request, kind: FileFormat, params: ExportQuery) -> StreamingResponse:
        """Each operator, or each value of `by`, against the target: whether it is below, and on how many days."""
        return stream_table(request, params, kind, "scorecard")

    return router
