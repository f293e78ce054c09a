"""Readers of GTFS feeds and region files, and the loader that stores them."""
