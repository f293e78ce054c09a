"""Serve the geometries of the maps, which browsers cache."""

from typing import Literal

import orjson
import shapely
from fastapi import APIRouter, Path, Response
from shapely.geometry.base import BaseGeometry

from analysis.rate_repository import RateRepositoryProvider

CACHE_HEADERS = {"Cache-Control": "private, max-age=86400"}  # the URL includes the city's modification time


def _build_feature(name: object, geometry: BaseGeometry) -> dict[str, object]:
    label_point = geometry.point_on_surface()
    return {
        "type": "Feature",
        "properties": {"name": name, "labelPosition": [label_point.y, label_point.x]},
        "geometry": orjson.Fragment(shapely.to_geojson(geometry)),
    }


def create_geometry_router(provider: RateRepositoryProvider) -> APIRouter:
    router = APIRouter()

    @router.get("/shapes/{kind}/{boundary_version}")
    def get_geometries(
        kind: Literal["city", "region", "district", "line"], boundary_version: int = Path(ge=1, lt=2**31)
    ) -> Response:
        """Return GeoJSON features in descending order of area, so that small ones are drawn on top."""
        geometries = provider.get_current().get_geometries(kind, boundary_version)
        ordered = sorted(geometries.items(), key=lambda item: item[1].area, reverse=True)
        features = [_build_feature(name, geometry) for name, geometry in ordered if not geometry.is_empty]
        return Response(orjson.dumps(features), media_type="application/json", headers=CACHE_HEADERS)

    return router
