"""The endpoints that list the city's lines, regions, stops and campaigns."""

from dataclasses import asdict
from typing import Any

import pandas as pd
from fastapi import APIRouter

from analysis.export.writers import to_records
from analysis.rate_repository import RateRepositoryProvider
from dashboard.api.response_models import Campaign, Line, Region, Stop, describe_json
from db.repositories import city

type Records = list[dict[str, Any]]


def create_city_router(provider: RateRepositoryProvider) -> APIRouter:
    router = APIRouter()

    @router.get("/lines", name="lines", **describe_json(list[Line]))
    def list_lines() -> Records:
        """Return every line, with its operator and its groups."""
        metadata = provider.get_current().city_metadata
        with provider.engine.connect() as connection:
            lines = city.fetch_lines(connection).drop(columns="id").rename(columns={"name": "line"})
        records = to_records(lines.assign(**metadata.simulation_marker))
        for record in records:
            record["groups"] = [group for group, members in metadata.group_lines.items() if record["line"] in members]
        return records

    @router.get("/regions", name="regions", **describe_json(list[Region]))
    def list_regions() -> Records:
        """Return the regions of the current boundaries and of earlier ones."""
        repository = provider.get_current()
        metadata = repository.city_metadata
        current_names = repository.get_geometries("region", metadata.city.boundary_version).index
        regions = pd.DataFrame({"region_id": metadata.region_ids, "district": metadata.region_districts})
        regions = regions.assign(is_current=regions.index.isin(current_names), **metadata.simulation_marker)
        return to_records(regions.reset_index(names="region"))

    @router.get("/stops", name="stops", **describe_json(list[Stop]))
    def list_stops() -> Records:
        """Return every stop. One that a later feed moved has a row for each position."""
        metadata = provider.get_current().city_metadata
        stops = metadata.stops.rename(columns={"code": "stop_id", "name": "stop"}).sort_values(["stop_id", "id"])
        return to_records(stops.assign(**metadata.simulation_marker))

    @router.get("/campaigns", name="campaigns", **describe_json(list[Campaign]))
    def list_campaigns() -> Records:
        """Return the campaigns and decrees of `maskmap policy`, by first day."""
        metadata = provider.get_current().city_metadata
        return [asdict(policy) | metadata.simulation_marker for policy in metadata.policies]

    return router
