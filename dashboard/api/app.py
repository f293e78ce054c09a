"""The REST application, mounted at /api. The pages' downloads use the same endpoints."""

from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse

from analysis.errors import ForbiddenSelectionError, SelectionError
from analysis.query_params import reject_unknown_params
from analysis.rate_repository import RateRepositoryProvider
from dashboard.api.audit_routes import create_audit_router
from dashboard.api.chart_data_routes import create_chart_data_router
from dashboard.api.city_routes import create_city_router
from dashboard.api.export_routes import create_export_router
from dashboard.api.external_data_routes import create_external_data_router
from dashboard.api.operation_routes import PredictEventFunction, create_operations_router
from dashboard.api.report_routes import create_report_router
from dashboard.api.response_models import ErrorResponse
from db.connection import CONNECTION_ERRORS


def create_api(
    repositories: RateRepositoryProvider, predict_event: PredictEventFunction, audit_photo_directory: Path
) -> FastAPI:
    # FastAPI's documentation pages are disabled, because they load scripts from another host.
    api = FastAPI(
        title="maskmap",
        version=version("maskmap"),
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": ErrorResponse, "description": "The request is invalid, or is not allowed."}},
    )
    strict_params = [Depends(_reject_undeclared_params)]
    api.include_router(create_export_router(repositories))
    api.include_router(create_external_data_router(repositories))
    api.include_router(create_chart_data_router(repositories))
    api.include_router(create_operations_router(repositories, predict_event), dependencies=strict_params)
    api.include_router(create_city_router(repositories), dependencies=strict_params)
    api.include_router(create_report_router(repositories))
    api.include_router(create_audit_router(repositories.engine, audit_photo_directory))
    api.add_exception_handler(SelectionError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    api.add_exception_handler(ForbiddenSelectionError, lambda _, error: JSONResponse({"detail": str(error)}, 403))
    add_database_error_handlers(api)
    return api


def _reject_undeclared_params(request: Request) -> None:
    """FastAPI ignores a query parameter that the endpoint does not declare."""
    declared_params = request.scope["route"].dependant.query_params
    reject_unknown_params(request.query_params, [param.alias for param in declared_params])


def add_database_error_handlers(app: FastAPI) -> None:
    """Make `app` respond 503 when the database is unreachable."""
    for error_type in CONNECTION_ERRORS:
        app.add_exception_handler(
            error_type, lambda *_: JSONResponse({"detail": "The database is not answering."}, 503)
        )
