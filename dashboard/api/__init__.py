"""FastAPI routes: the REST API under /api, and the maps' geometries."""
