"""The endpoints of the Audit page. None returns the model's verdict, because labelling is blind."""

import io
import zipfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from fastapi import Path as PathParam
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection, Engine

from analysis.export.audit_sample import iterate_labelled_files
from analysis.export.writers import to_records
from dashboard.api.response_models import AuditSample, describe_file, describe_json
from dashboard.auth.authorization import require_role
from db.repositories import audit_assignments, audits
from db.repositories.audit_assignments import AnalystQueue

PathInteger = Annotated[int, PathParam(ge=0, lt=2**31)]
AuditLabel = Literal["mask", "incorrect", "none", "no_face", "unsure"]


def _get_analyst_id(request: Request, browser: Annotated[str, Query(pattern=r"^[0-9a-z]{0,32}$")] = "") -> str:
    """Return the user's name. Without user accounts, `browser` distinguishes the analysts."""
    return str(request.user.name) or (browser and f"browser:{browser}")


AnalystId = Annotated[str, Depends(_get_analyst_id)]


def _require_open_audit(connection: Connection, audit_id: int) -> None:
    if audits.get_open_audit_id(connection) != audit_id:
        raise HTTPException(404, f"Audit {audit_id} is not open.")


def create_audit_router(engine: Engine, photo_directory: Path) -> APIRouter:
    router = APIRouter(prefix="/audit", dependencies=require_role("analyst"))

    @router.get("", name="sample", **describe_json(AuditSample))
    def get_sample() -> dict[str, Any]:
        """The id of the open audit, or null, and its items."""
        with engine.connect() as connection:
            audit_id = audits.get_open_audit_id(connection)
            items = to_records(audits.fetch_items(connection, audit_id)) if audit_id else []
        return {"id": audit_id, "items": items}

    @router.post("/{audit}/queue", name="queue")
    def lease_items(audit: PathInteger, analyst: AnalystId) -> AnalystQueue:
        """Assign the next items to the caller, and return the caller's pending and labelled items."""
        with engine.begin() as connection:
            _require_open_audit(connection, audit)
            return audit_assignments.lease_items(connection, audit, analyst)

    @router.get("/{audit}/{number}/{shot}.jpg", name="photo", **describe_file("image/jpeg"))
    def get_photo(audit: PathInteger, number: PathInteger, shot: PathInteger) -> Response:
        with engine.connect() as connection:
            _require_open_audit(connection, audit)
        photo_path = photo_directory / f"{audit}/{number}-{shot}.jpg"
        if not photo_path.exists():
            raise HTTPException(404, f"Item {number} of audit {audit} has no photo {shot}.")
        return Response(photo_path.read_bytes(), media_type="image/jpeg")

    @router.put("/{audit}/{number}", name="label", status_code=204)
    def set_label(
        audit: PathInteger,
        number: PathInteger,
        analyst: AnalystId,
        label: Annotated[AuditLabel | None, Body(embed=True)] = None,
    ) -> None:
        """Set the caller's label, or withdraw it if `label` is null."""
        with engine.begin() as connection:
            _require_open_audit(connection, audit)
            if not audit_assignments.set_label(connection, audit, number, analyst, label):
                raise HTTPException(404, f"Audit {audit} has no item {number}.")

    @router.get("/sample.zip", name="labelled", dependencies=require_role("admin"), **describe_file("application/zip"))
    def download_sample() -> Response:
        """The labelled photos, as input for `maskmap train`."""
        buffer = io.BytesIO()
        with engine.connect() as connection, zipfile.ZipFile(buffer, "w") as archive:
            for file_name, content in iterate_labelled_files(connection, photo_directory):
                archive.writestr(file_name, content)
        return Response(buffer.getvalue(), media_type="application/zip")

    @router.post(
        "/close", name="close", status_code=303, response_class=RedirectResponse, dependencies=require_role("admin")
    )
    def close_audit(request: Request) -> Response:
        """Close the audit and delete its photos. Its labels continue to correct the rates."""
        with engine.begin() as connection:
            audits.close_audit(connection)
            audits.delete_closed_audit_photos(connection, photo_directory, request.user.name)
        return RedirectResponse("/audit", 303)

    return router
