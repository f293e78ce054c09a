"""Import external data: attributes of regions, time series, and an earlier system's counts."""
