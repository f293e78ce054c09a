"""The REST endpoint for the briefing, as PDF or Excel."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from analysis.query_params import DEFAULT_TEAM_COUNT, SelectionParams
from analysis.rate_repository import RateRepositoryProvider
from analysis.reports.briefing import build_briefing
from analysis.reports.report_service import MEDIA_TYPES, ReportFormat, create_report_context, write_report
from dashboard.api.export_routes import REVISION_HEADER
from dashboard.api.response_models import FILE_SCHEMA

MAX_CONCURRENT_REPORTS = 2  # each occupies a core and a database connection; further requests wait


class ReportParams(SelectionParams):
    teams: str = Field("", description=f"How many campaign teams to place, by default {DEFAULT_TEAM_COUNT}")
    lang: str = Field("", description="en or pt-BR; by default from the Accept-Language header")


def create_report_router(provider: RateRepositoryProvider) -> APIRouter:
    router = APIRouter()
    semaphore = asyncio.Semaphore(MAX_CONCURRENT_REPORTS)

    def build_response(request: Request, file_format: str) -> Response:
        repository = provider.get_current(perturbed=not request.user.has_role("analyst"))
        query_params = {name: request.query_params.getlist(name) for name in request.query_params}
        context = create_report_context(repository, query_params, request.headers.get("Accept-Language", ""))
        briefing = build_briefing(context)
        headers = {
            "Content-Disposition": f'attachment; filename="{briefing.file_stem}.{file_format}"',
            REVISION_HEADER: str(repository.city_metadata.city.revision),
        }
        return Response(write_report(briefing, file_format), headers=headers, media_type=MEDIA_TYPES[file_format])

    @router.get(
        "/report.{kind}",
        name="report",
        response_class=Response,
        responses={200: {"content": {key: {"schema": FILE_SCHEMA} for key in MEDIA_TYPES.values()}}},
    )
    async def download_report(request: Request, kind: ReportFormat, _: Annotated[ReportParams, Query()]) -> Response:
        """The briefing: the file of `maskmap report`. By default it covers the last 30 days with data."""
        async with semaphore:
            return await run_in_threadpool(build_response, request, kind)

    return router
