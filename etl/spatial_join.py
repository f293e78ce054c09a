"""Assign each event its region, hexagon and stop."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from h3.api import basic_int as h3

from db.repositories.city import METRES_PER_DEGREE

if TYPE_CHECKING:
    from core.schemas import LocatedEventTable

H3_RESOLUTION = 9  # a hexagon is about 350 m across
MAX_STOP_DISTANCE_METRES = 400
POINTS_PER_BLOCK = 1_000  # whose distances to all the stops of their line are computed at once
POINT_COLUMNS = ["longitude", "latitude", "line"]


@dataclass(frozen=True)
class SpatialJoiner:
    boundaries: pd.DataFrame  # from `db.repositories.city.fetch_boundaries`, smallest first
    line_stops: pd.DataFrame  # from `db.repositories.city.fetch_line_stops`

    def join_events(self, events: pd.DataFrame) -> LocatedEventTable:
        """Add region, hexagon and stop to `events`, which has a line id and a position. 0 means unknown."""
        points = events[POINT_COLUMNS].dropna()
        longitudes, latitudes = points["longitude"].to_numpy(float), points["latitude"].to_numpy(float)
        ids = {
            "region": self._find_regions(longitudes, latitudes),
            "hexagon": _find_hexagons(longitudes, latitudes),
            "stop": self._find_nearest_stops(points),
        }
        id_table = pd.DataFrame(ids, points.index, dtype="int64").reindex(events.index, fill_value=0)
        return events.assign(**{name: id_table[name] for name in ids})

    def _find_regions(self, longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
        """Return each point's region id. A point in several regions, or on their border, belongs to the smallest."""
        region_ids = np.zeros(len(longitudes), np.int64)
        sort_order = np.argsort(longitudes)
        sorted_longitudes = longitudes[sort_order]
        polygons = self.boundaries["geometry"].to_numpy()
        shapely.prepare(polygons)
        for region_id, polygon, bounds in zip(self.boundaries["id"], polygons, shapely.bounds(polygons), strict=True):
            west, south, east, north = bounds
            indices = sort_order[sorted_longitudes.searchsorted(west) : sorted_longitudes.searchsorted(east, "right")]
            is_candidate = (south <= latitudes[indices]) & (latitudes[indices] <= north) & (region_ids[indices] == 0)
            indices = indices[is_candidate]
            if not len(indices):
                continue
            is_inside = shapely.intersects_xy(polygon, longitudes[indices], latitudes[indices])
            region_ids[indices[is_inside]] = region_id
        return region_ids

    def _find_nearest_stops(self, points: pd.DataFrame) -> np.ndarray:
        """Return the id of the nearest stop of each point's line within MAX_STOP_DISTANCE_METRES, or else 0."""
        stop_ids = np.zeros(len(points), np.int64)
        longitude_scale = np.cos(np.radians(self.line_stops["latitude"].astype(float).mean()))
        metres_per_degree = np.array([[longitude_scale], [1]]) * METRES_PER_DEGREE
        point_x, point_y = points[["longitude", "latitude"]].to_numpy(float).T * metres_per_degree
        stop_x, stop_y = self.line_stops[["longitude", "latitude"]].to_numpy(float).T * metres_per_degree
        all_stop_ids = self.line_stops["stop"].to_numpy()
        for line_id, point_indices in points.groupby("line").indices.items():
            stop_indices = self._stop_indices_by_line.get(line_id)
            if stop_indices is None:
                continue
            for start in range(0, len(point_indices), POINTS_PER_BLOCK):
                block = point_indices[start : start + POINTS_PER_BLOCK]
                squared_distances = np.subtract.outer(point_x[block], stop_x[stop_indices]) ** 2  # (points, stops)
                squared_distances += np.subtract.outer(point_y[block], stop_y[stop_indices]) ** 2
                nearest_ids = all_stop_ids[stop_indices[squared_distances.argmin(axis=1)]]
                stop_ids[block] = np.where(squared_distances.min(axis=1) < MAX_STOP_DISTANCE_METRES**2, nearest_ids, 0)
        return stop_ids

    @cached_property
    def _stop_indices_by_line(self) -> dict[Any, Any]:
        return self.line_stops.groupby("line").indices


def _find_hexagons(longitudes: np.ndarray, latitudes: np.ndarray) -> np.ndarray:
    """Return each point's H3 index. A memoryview yields Python floats without building a list of them."""
    coordinates = zip(latitudes.data, longitudes.data, strict=True)
    indices = (h3.latlng_to_cell(latitude, longitude, H3_RESOLUTION) for latitude, longitude in coordinates)
    return np.fromiter(indices, np.int64, len(longitudes))
