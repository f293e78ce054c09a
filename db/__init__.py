"""All the SQL: tables, loading and queries; the migrations; the embedded server."""
