"""Parsing of timestamps, and of their dates and time zone designators."""
