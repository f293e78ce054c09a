"""The hourly count tables: their schema, writer, rollups and queries."""
