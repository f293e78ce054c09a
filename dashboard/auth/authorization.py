"""Restrict an endpoint to a role and the more privileged ones."""

from typing import Any

from fastapi import Depends, HTTPException, Request


def require_role(role: str) -> list[Any]:
    """Return FastAPI dependencies that respond 403 unless the user has `role`."""

    def check_role(request: Request) -> None:
        if not request.user.has_role(role):
            raise HTTPException(403, f"This endpoint requires the role {role}; the user has {request.user.role}.")

    return [Depends(check_role)]
