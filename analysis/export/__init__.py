"""Serialisation of estimate tables and audit samples to files."""
