"""Queries and statements, with one module for each group of tables."""
