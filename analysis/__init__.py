"""Counts to estimates: rates, intervals, changes, rankings and the export."""
