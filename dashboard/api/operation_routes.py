"""The routes that classify posted photos and report on runs, days, cameras and revisions."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, UploadFile
from starlette.formparsers import MultiPartParser

from analysis.errors import NoCityError
from analysis.export.writers import to_records
from analysis.job_status import has_latest_job_failed
from analysis.rate_repository import RateRepositoryProvider
from core.date_range import DateRange
from core.enums import Role, Verdict
from dashboard.api import response_models as models
from dashboard.auth.auth_middleware import MAX_UPLOAD_BYTES
from dashboard.auth.authorization import require_role
from db.aggregates.revisions import fetch_revisions
from db.repositories import cameras, runs

PredictEventFunction = Callable[[list[bytes]], dict[str, Any]]  # from one event's photos to its verdict and faces

MAX_PHOTOS = 8
MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES  # so that an upload is never spooled to disk


def create_operations_router(repositories: RateRepositoryProvider, predict_event: PredictEventFunction) -> APIRouter:
    router = APIRouter()
    analysts_only = require_role(Role.ANALYST)

    @router.post("/judge", name="judge", dependencies=analysts_only, **models.describe_json(models.EventVerdict))
    def classify_photos(photos: list[UploadFile]) -> dict[str, Any]:
        """Classify one event from its photos, in the order taken. They are neither stored nor counted."""
        if len(photos) > MAX_PHOTOS:
            raise HTTPException(413, f"`photos` has {len(photos)} files; an event has at most {MAX_PHOTOS}.")
        prediction = predict_event([photo.file.read() for photo in photos])
        if prediction["verdict"] == Verdict.UNREADABLE:
            first_error = prediction["photos"][0]["error"]
            raise HTTPException(422, f"No file in `photos` can be decoded. The first: {first_error}.")
        return prediction

    @router.get("/health", name="health", **models.describe_json(models.Health))
    def get_health() -> dict[str, Any]:
        """Return the latest day, and `degraded` if the latest job failed. Respond 503 without the database."""
        with repositories.engine.connect() as connection:
            has_failed = has_latest_job_failed(connection)
        health = {"status": "degraded" if has_failed else "ok", "latest_day": None}
        try:
            metadata = repositories.get_current().city_metadata
        except NoCityError:
            return health
        return health | {"latest_day": metadata.latest_day, "simulated": metadata.city.simulated}

    @router.get("/runs", name="recent_runs", dependencies=analysts_only, **models.describe_json(list[models.Run]))
    def list_runs() -> list[dict[str, Any]]:
        """Return the latest 30 runs, newest first."""
        with repositories.engine.connect() as connection:
            return to_records(runs.fetch_recent_runs(connection))

    @router.get("/days", name="days", dependencies=analysts_only, **models.describe_json(list[models.Day]))
    def list_days() -> list[dict[str, Any]]:
        """Return each day's event counts by outcome, its model id and its revision."""
        repository = repositories.get_current()
        days = repository.city_metadata.daily_event_counts.reset_index(names="day")
        days = days.assign(model=days["model_id"]).drop(columns="model_id")  # not the database's row id
        return to_records(days.assign(**repository.simulation_marker))

    @router.get(
        "/cameras", name="cameras", dependencies=analysts_only, **models.describe_json(list[models.FailingCamera])
    )
    def list_failing_cameras() -> list[dict[str, Any]]:
        """Return the vehicles whose cameras were failing on the latest day."""
        repository = repositories.get_current()
        latest_day = repository.city_metadata.latest_day
        if latest_day is None:
            return []
        return to_records(repository.get_failing_cameras(latest_day).assign(**repository.simulation_marker))

    @router.get(
        "/camera-profiles",
        name="camera_profiles",
        dependencies=analysts_only,
        **models.describe_json(list[models.CameraProfile]),
    )
    def list_camera_profiles(day: date | None = None) -> list[dict[str, Any]]:
        """Return the unusual camera profiles of `day`, by default the latest."""
        repository = repositories.get_current()
        day = day or repository.city_metadata.latest_day
        if day is None:
            return []
        with repositories.engine.connect() as connection:
            profiles = cameras.fetch_unusual_profiles(connection, DateRange(day, day))
        return to_records(profiles.assign(**repository.simulation_marker))

    @router.get(
        "/revisions", name="revisions", dependencies=analysts_only, **models.describe_json(list[models.RevisionDay])
    )
    def list_revisions(limit: Annotated[int, Query(ge=1, le=100_000)] = 1000) -> list[dict[str, Any]]:
        """Return a row for each day of each revision, newest first."""
        simulation_marker = repositories.get_current().simulation_marker
        with repositories.engine.connect() as connection:
            return to_records(fetch_revisions(connection, limit).assign(**simulation_marker))

    return router
