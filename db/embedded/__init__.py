"""Installation and lifecycle of the embedded PostgreSQL server."""
