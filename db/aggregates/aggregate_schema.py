"""The keys of the tables of hourly counts. docs/architecture.md explains their layout."""

HOURS_PER_DAY = 24
# Each table's key columns, from the coarsest table to the finest. A key of 0 means unknown.
AGGREGATE_TABLES = {
    "city_counts": (),
    "region_counts": ("region",),
    "line_counts": ("line",),
    "line_region_counts": ("line", "region"),
    "spot_counts": ("region", "stop", "hexagon"),
    "line_spot_counts": ("line", "region", "stop", "hexagon"),
}
# Each table has a copy for viewers under this prefix. Its arrays have one more column: the variance of the noise.
PERTURBED_PREFIX = "perturbed_"
