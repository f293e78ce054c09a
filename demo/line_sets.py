"""Assign a city's lines to fictional operators and groups."""

from dataclasses import replace

import pandas as pd

from etl.city.gtfs import TransitNetwork

OPERATORS = ("Viação Leste (simulated)", "Viação Centro (simulated)", "Viação Norte (simulated)")  # to the north-west
HOSPITAL_LINE_INTERVAL = 5


def assign_operators(network: TransitNetwork) -> TransitNetwork:
    """Divide the lines among OPERATORS by position. Real agencies are replaced, so that none gets a made-up rate."""
    stops = network.stops
    northwest_scores = (stops["latitude"] - stops["longitude"]).groupby(stops["line"]).mean()
    ranks = network.lines["name"].map(northwest_scores).rank(method="first", na_option="top")
    operators = [OPERATORS[int((rank - 1) * len(OPERATORS) / len(ranks))] for rank in ranks]
    return replace(network, lines=network.lines.assign(operator=operators))


def build_groups(network: TransitNetwork) -> pd.DataFrame:
    """Return the columns line and group. The groups overlap, and leave some lines out."""
    lines = network.stops["line"].value_counts().sort_index().sort_values(kind="stable").index  # by stop count
    group_size = max(1, len(lines) // 3)
    lines_by_group = {
        "Local lines (simulated)": lines[:group_size],
        "Trunk lines (simulated)": lines[-group_size:],
        "Hospital lines (simulated)": lines[::HOSPITAL_LINE_INTERVAL],
    }
    rows = [(line, group) for group, group_lines in lines_by_group.items() for line in group_lines]
    return pd.DataFrame(rows, columns=["line", "group"])
