"""`/healthz` and the Prometheus `/metrics`."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from analysis.city_metadata import CityMetadata
from analysis.errors import NoCityError
from analysis.job_status import fetch_latest_job_runs, get_failed_runs, has_latest_job_failed, is_delivery_overdue
from analysis.rate_repository import RateRepositoryProvider
from dashboard.auth.auth_middleware import HEALTH_PATH
from db.connection import CONNECTION_ERRORS

QueueLengthFunction = Callable[[], int | None]  # returns None if the broker is unreachable

METRIC_DESCRIPTIONS = {
    "data_age_seconds": "Time since the end of the latest day with data.",
    "latest_day_events": "Events read for the latest day.",
    "latest_day_coverage_ratio": "Judged events divided by counted events, on the latest day.",
    "last_run_timestamp_seconds": "Start of the newest run.",
    "failed_runs": "Deliveries of the latest job whose newest run failed or was interrupted.",
    "active_runs": "Deliveries of the latest job that are being processed.",
    "broker_up": "1 if the broker responds.",
    "queued_batches": "Batches that wait in the broker for a worker.",
}


def create_monitoring_router(
    repositories: RateRepositoryProvider, get_queue_length: QueueLengthFunction | None
) -> APIRouter:
    router = APIRouter()

    @router.api_route(HEALTH_PATH, methods=["GET", "HEAD"])
    def check_health() -> Response:
        """Respond 503 only if the database is unreachable: a failed job must not take the dashboard out of service."""
        try:
            with repositories.engine.connect() as connection:
                job_status = "missing" if is_delivery_overdue(connection) else "ok"
                if has_latest_job_failed(connection):
                    job_status = "failed"
        except CONNECTION_ERRORS:
            return JSONResponse({"status": "unavailable", "database": "unreachable", "last_job": "unknown"}, 503)
        status = "ok" if job_status == "ok" else "degraded"
        return JSONResponse({"status": status, "database": "ok", "last_job": job_status})

    @router.get("/metrics")
    def export_metrics() -> Response:
        with repositories.engine.connect() as connection:
            values = _measure_job(fetch_latest_job_runs(connection))
        with suppress(NoCityError):
            values |= _measure_latest_day(repositories.get_current().city_metadata)
        if get_queue_length:
            queue_length = get_queue_length()
            values["broker_up"] = queue_length is not None
            values["queued_batches"] = math.nan if queue_length is None else queue_length
        return Response(_format_metrics(values), media_type=CONTENT_TYPE_LATEST)

    return router


def _measure_job(job_runs: pd.DataFrame) -> dict[str, float]:
    values: dict[str, float] = {
        "failed_runs": len(get_failed_runs(job_runs)),
        "active_runs": (job_runs["status"] == "running").sum(),
    }
    if len(job_runs):
        values["last_run_timestamp_seconds"] = job_runs["started_at"].max().timestamp()
    return values


def _measure_latest_day(metadata: CityMetadata) -> dict[str, float]:
    if metadata.latest_day is None:
        return {}
    timezone = ZoneInfo(metadata.city.timezone)
    end_of_day = datetime.combine(metadata.latest_day + timedelta(days=1), time(), timezone)
    counts = metadata.daily_event_counts.to_dict("index")[metadata.latest_day]
    return {
        "data_age_seconds": max(0, datetime.now(timezone).timestamp() - end_of_day.timestamp()),
        "latest_day_events": counts["read"],
        "latest_day_coverage_ratio": counts["coverage"],
    }


def _format_metrics(values: Mapping[str, float]) -> bytes:
    registry = CollectorRegistry()
    for name, value in values.items():
        Gauge(name, METRIC_DESCRIPTIONS[name], namespace="maskmap", registry=registry).set(value)
    return generate_latest(registry)
