"""Parsing and validation of tables, fields, timestamps and paths."""
