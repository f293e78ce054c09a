"""Generate a fictional coastal city: its regions, districts and bus lines. Lengths are in km from its centre."""

from itertools import product

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csgraph, csr_array
from scipy.spatial import Delaunay, KDTree

from etl.city.gtfs import TransitNetwork

CITY_CENTRE = np.array([-35.0, -14.0])  # in the open Atlantic, so that it is not mistaken for a real city
DEGREES_PER_KM = 1 / 110
REGION_COUNT, LINE_COUNT, INTERSECTION_COUNT = 64, 48, 520
MIN_TERMINAL_DISTANCE_KM = 8
REGION_NAME_PREFIXES = ("Vila", "Jardim", "Alto", "Parque", "Porto", "Campo", "Monte", "Vale")
REGION_NAMES = ("Aurora", "Bonança", "Coral", "Ipê", "Farol", "Jangada", "Maré", "Sabiá", "Caju", "Alecrim")
DISTRICT_CENTRES = {
    "Centro": (-1, -2),
    "Orla": (5, -4),
    "Leste": (7, 2),
    "Norte": (1, 5),
    "Baía": (-6, 3),
    "Sul": (-5, -4),
}


def generate_city(rng: np.random.Generator) -> tuple[TransitNetwork, gpd.GeoDataFrame]:
    """Return the transit network and the regions."""
    land = _generate_land_polygon(rng)
    region_centres = _sample_spaced_points(land, REGION_COUNT, rng)
    voronoi_cells = shapely.voronoi_polygons(shapely.MultiPoint(region_centres), extend_to=land, ordered=True).geoms
    polygons = shapely.transform(shapely.intersection(list(voronoi_cells), land), _convert_to_degrees)
    candidate_names = [f"{prefix} {name}" for prefix, name in product(REGION_NAME_PREFIXES, REGION_NAMES)]
    region_names = rng.permutation(candidate_names)[:REGION_COUNT]
    _, district_indices = KDTree(list(DISTRICT_CENTRES.values())).query(region_centres)
    districts = np.array(list(DISTRICT_CENTRES))[district_indices]
    regions = gpd.GeoDataFrame({"name": region_names, "district": districts}, geometry=polygons, crs=4326)

    intersections = _sample_spaced_points(land, INTERSECTION_COUNT, rng)
    _, region_indices = KDTree(region_centres).query(intersections)
    return _generate_transit_network(intersections, region_names[region_indices], land, rng), regions


def _convert_to_degrees(points: np.ndarray) -> np.ndarray:
    return CITY_CENTRE + points * DEGREES_PER_KM


def _generate_land_polygon(rng: np.random.Generator) -> shapely.Polygon:
    """Return an ellipse with a noisy outline and a bay."""
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    radii = 1 + sum(np.sin(harmonic * angles + rng.uniform(0, 7)) * 0.16 / harmonic for harmonic in range(2, 24))
    radii -= 0.45 * np.exp(-(((angles - 3.2) / 0.22) ** 2))
    return shapely.Polygon(np.column_stack([11 * radii * np.cos(angles), 7.5 * radii * np.sin(angles)]))


def _sample_spaced_points(land: shapely.Polygon, point_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return points on `land`, spread by Lloyd's algorithm and denser towards the centre."""
    samples = rng.normal(0, (7, 5), (60 * point_count, 2))
    samples = samples[shapely.contains_xy(land.buffer(-0.2), *samples.T)]
    points = samples[:point_count]
    for _ in range(4):
        _, nearest_indices = KDTree(points).query(samples)
        points = pd.DataFrame(samples).groupby(nearest_indices).mean().to_numpy()
    return points


def _generate_transit_network(
    intersections: np.ndarray, region_names: np.ndarray, land: shapely.Polygon, rng: np.random.Generator
) -> TransitNetwork:
    """Route each line along a shortest path from a peripheral intersection. `region_names` has each one's region."""
    triangles = Delaunay(intersections).simplices
    edges = np.vstack([triangles[:, pair] for pair in ([0, 1], [1, 2], [0, 2])])
    edges = np.unique(np.sort(edges), axis=0)
    streets = shapely.linestrings(intersections[edges])
    is_on_land = shapely.contains(land, streets)
    edges, street_lengths = edges[is_on_land], np.asarray(shapely.length(streets))[is_on_land]
    coordinates = _convert_to_degrees(intersections)
    peripheral_nodes = np.argsort(-np.hypot(*intersections.T))[: INTERSECTION_COUNT // 2]
    lines, stops = [], []
    for line_index, origin in enumerate(rng.choice(peripheral_nodes, LINE_COUNT, replace=False)):
        weights = street_lengths**2 * rng.uniform(0.5, 2, len(edges))
        graph = csr_array((weights, edges.T), (len(intersections),) * 2)
        _, predecessors = csgraph.dijkstra(graph, directed=False, indices=origin, return_predecessors=True)
        distances = np.hypot(*(intersections - intersections[origin]).T)
        terminal = int(rng.choice(np.flatnonzero((distances > MIN_TERMINAL_DISTANCE_KM) & (predecessors >= 0))))
        path = [terminal]
        while path[-1] != origin:
            path.append(int(predecessors[path[-1]]))
        name = f"{1 + line_index // 8:02d}{10 + line_index % 8 * 4}"
        long_name = f"{region_names[terminal]} - {region_names[origin]}"
        lines.append((name, long_name, [name], shapely.MultiLineString([coordinates[path]])))
        stops += [(name, str(node), f"{region_names[node]} {node}", *coordinates[node]) for node in path]
    return TransitNetwork(
        gpd.GeoDataFrame(lines, columns=["name", "long_name", "route_ids", "geometry"], crs=4326),
        pd.DataFrame(stops, columns=["line", "code", "name", "longitude", "latitude"]),
        ("America/Bahia",),
    )
