"""Allocate campaign teams to the stops and hours with the most passengers who lack a properly worn mask."""

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.rate_repository import RateRepository
from core.selection import Selection
from db.repositories.city import METRES_PER_DEGREE

MIN_TEAM_DISTANCE_METRES = 1000


def allocate_teams(repository: RateRepository, selection: Selection, team_count: int) -> pd.DataFrame:
    """Greedily choose up to `team_count` stop-hour cells, at least MIN_TEAM_DISTANCE_METRES apart.

    Returns rows of `get_rates`, preceded by `team`. They add the passengers a day who lack a proper mask (`reach`,
    `reach_incorrect` and `reach_none`), and the `message` for most of them: `incorrect` or `none`.
    """
    candidates = _restrict_to_candidate_stops(repository, selection, team_count)
    cells = repository.get_rates(candidates, "stop", "hour").dropna(subset=["rate", "longitude"])
    day_count = max(1, len(repository.city_metadata.get_days_with_data(selection)))
    incorrect_counts, none_counts = cells["incorrect"].astype(float), cells["none"].astype(float)
    cells = cells.assign(
        reach=(incorrect_counts + none_counts) / day_count,
        reach_incorrect=incorrect_counts / day_count,
        reach_none=none_counts / day_count,
        message=np.where(incorrect_counts > none_counts, "incorrect", "none"),
    )
    allocation = _select_spaced_stops(cells, team_count).reset_index(drop=True)
    allocation.insert(0, "team", allocation.index + 1)
    return allocation


def _restrict_to_candidate_stops(repository: RateRepository, selection: Selection, team_count: int) -> Selection:
    """Return `selection` restricted to the stops that will be chosen, which is several times faster to query by hour.

    The stops' hourly peaks determine the choice, unless a peak is so small that its cell may be withheld.
    """
    peaks = repository.get_stop_peaks(selection).rename("reach")
    stops = repository.city_metadata.stops.join(peaks, how="inner").sort_index()
    chosen_stops = _select_spaced_stops(stops, team_count)
    if (chosen_stops["reach"] < repository.min_judged_count).any():
        return selection
    return replace(selection, stop_ids=tuple(chosen_stops.index.tolist()))


def _select_spaced_stops(candidates: pd.DataFrame, team_count: int) -> pd.DataFrame:
    """Return up to `team_count` rows by descending `reach`, skipping any too close to one already chosen."""
    candidates = candidates[candidates["reach"] > 0].sort_values("reach", ascending=False, kind="stable")
    longitudes, latitudes = candidates["longitude"].to_numpy(float), candidates["latitude"].to_numpy(float)
    is_available = np.ones(len(candidates), bool)
    chosen_indices: list[int] = []
    while len(chosen_indices) < team_count and is_available.any():
        index = int(is_available.argmax())
        chosen_indices.append(index)
        east_offsets = (longitudes - longitudes[index]) * np.cos(np.radians(latitudes[index]))
        distances = np.hypot(east_offsets, latitudes - latitudes[index]) * METRES_PER_DEGREE
        is_available &= distances >= MIN_TEAM_DISTANCE_METRES
    return candidates.iloc[chosen_indices]
