"""Simulate a city's passengers by day, with a decree, low-compliance districts, a campaign and a failing camera."""

from datetime import date

import numpy as np
import pandas as pd
from scipy.special import expit

from core.date_range import DateRange
from core.enums import PHOTO_QUALITIES, VERDICTS, PhotoQuality, Verdict
from db.repositories.policies import Policy
from etl.spatial_join import SpatialJoiner

LAST_DAY = date(2020, 7, 13)
DECREE_DAY = date(2020, 4, 23)  # the date of Salvador's decree
CAMPAIGN_START_DAY = date(2020, 6, 29)
MISSING_DAY = date(2020, 6, 21)  # has no delivery
CAMERA_FAILURE_DAY = date(2020, 7, 4)
BUSES_PER_LINE = 4
FIRST_HOUR = 5
HOURLY_WEIGHTS = np.array([5, 11, 10, 6, 4, 3.5, 4, 5, 4.5, 4, 4.5, 7, 9, 8, 5, 3, 2, 1.5, 0.5])
WEEKDAY_WEIGHTS = (1, 1, 1, 1, 1, 0.55, 0.3)


class PassengerSimulator:
    def __init__(
        self, spatial_joiner: SpatialJoiner, weekday_passenger_count: int, stops_per_day: int, rng: np.random.Generator
    ) -> None:
        """Each day's passengers board at `stops_per_day` of the lines' stops, which bounds a large city's counts."""
        self.weekday_passenger_count = weekday_passenger_count
        self.stops_per_day = stops_per_day
        self.rng = rng
        self.stops = spatial_joiner.join_events(spatial_joiner.line_stops)
        line_indices, line_ids = pd.factorize(self.stops["line"])
        line_count = len(line_ids)
        self.stops["first_bus"] = line_indices * BUSES_PER_LINE
        self.vehicles = [str(20_001 + bus_index) for bus_index in range(line_count * BUSES_PER_LINE)]
        self.demand = rng.lognormal(0, 0.6, line_count)[line_indices] * rng.lognormal(0, 0.6, len(self.stops))

        # Compliance is low in the north-western quarter of the regions, in whole districts if there are any.
        regions = spatial_joiner.boundaries.set_index("id")
        northwest_scores = regions["geometry"].map(lambda polygon: polygon.centroid.y - polygon.centroid.x)
        districts = regions["district"].mask(regions["district"] == "", regions["name"])
        northwest_scores = northwest_scores.groupby(districts).transform("mean")
        has_low_compliance = northwest_scores >= northwest_scores.quantile(0.75)
        region_logits = (
            rng.normal(0, 0.3, len(regions)) - 0.95 * has_low_compliance + 0.25 - 0.4 * northwest_scores.rank(pct=True)
        )
        line_logits = rng.normal(0, 0.2, line_count)
        self.baseline_logits = (
            self.stops["region"].map(pd.Series(region_logits)).fillna(0).to_numpy() + line_logits[line_indices]
        )

        campaign_regions = regions[has_low_compliance].iloc[::2]
        self.is_in_campaign = self.stops["region"].isin(campaign_regions.index).to_numpy()
        busiest_lines = np.argsort(-np.bincount(line_indices, self.demand))[:2].tolist()
        self.failing_bus = BUSES_PER_LINE * busiest_lines[0]
        self.declining_line = busiest_lines[-1]
        self.incorrect_probabilities = rng.uniform(0.25, 0.65, self.stops["region"].max() + 1)[self.stops["region"]]
        self.policies = [
            Policy("Mask decree", DECREE_DAY),
            Policy("Street campaign", CAMPAIGN_START_DAY, LAST_DAY, regions=tuple(sorted(campaign_regions["name"]))),
        ]

    @staticmethod
    def list_days(day_count: int) -> list[date]:
        """Return the `day_count` days that end on LAST_DAY, except MISSING_DAY."""
        return [day for day in DateRange.ending_on(LAST_DAY, day_count) if day != MISSING_DAY]

    def simulate_day(self, day: date) -> pd.DataFrame:
        """Return a located and classified event for each passenger of `day`."""
        rng = self.rng
        event_count = rng.poisson(
            self.weekday_passenger_count * WEEKDAY_WEIGHTS[day.weekday()] * rng.uniform(0.95, 1.05)
        )
        active_stops = rng.permutation(len(self.stops))[: self.stops_per_day]
        stop_probabilities = self.demand[active_stops] / self.demand[active_stops].sum()
        stop_indices = np.repeat(active_stops, rng.multinomial(event_count, stop_probabilities))
        hours = FIRST_HOUR + rng.choice(len(HOURLY_WEIGHTS), event_count, p=HOURLY_WEIGHTS / HOURLY_WEIGHTS.sum())
        bus_indices = self.stops["first_bus"].to_numpy()[stop_indices] + rng.integers(BUSES_PER_LINE, size=event_count)

        mask_probabilities = expit(self._sample_mask_logits(day, stop_indices, hours, bus_indices))
        incorrect_probabilities = self.incorrect_probabilities[stop_indices] * (1 if day > DECREE_DAY else 0.3)
        is_incorrect = rng.random(event_count) < incorrect_probabilities
        verdict_codes = np.where(is_incorrect, VERDICTS.index(Verdict.INCORRECT), VERDICTS.index(Verdict.NONE))
        verdict_codes[rng.random(event_count) < mask_probabilities] = VERDICTS.index(Verdict.MASK)
        is_failing = (bus_indices == self.failing_bus) & (day >= CAMERA_FAILURE_DAY)
        verdict_codes[rng.random(event_count) < np.where(is_failing, 0.8, 0.04)] = VERDICTS.index(Verdict.NO_FACE)
        is_dark = is_failing | (rng.random(event_count) < np.where(hours > 17, 0.4, 0.05))
        quality_codes = np.where(
            is_dark, PHOTO_QUALITIES.index(PhotoQuality.DARK), PHOTO_QUALITIES.index(PhotoQuality.GOOD)
        )
        events = self.stops.iloc[stop_indices].reset_index(drop=True)
        return events.assign(
            hour=hours,
            vehicle=pd.Categorical.from_codes(bus_indices, pd.Index(self.vehicles)),
            verdict=pd.Categorical.from_codes(verdict_codes, pd.Index(VERDICTS)),
            quality=pd.Categorical.from_codes(quality_codes, pd.Index(PHOTO_QUALITIES)),
            n=1,
        )

    def _sample_mask_logits(
        self, day: date, stop_indices: np.ndarray, hours: np.ndarray, bus_indices: np.ndarray
    ) -> np.ndarray:
        """Return each passenger's log-odds of wearing a mask properly."""
        days_since_decree = (day - DECREE_DAY).days
        anticipation_effect = 1.1 * expit((days_since_decree + 10) / 6)
        decree_effect = 2.3 * expit((days_since_decree - 1) / 1.5)
        decay = 0.005 * np.clip(days_since_decree - 20, 0, 99)
        daily_logit = -1.2 + anticipation_effect + decree_effect - decay + self.rng.normal(0, 0.03)
        logits: np.ndarray = daily_logit - 0.25 * (day.weekday() >= 5) - 0.06 * (hours - 15).clip(0)
        logits += self.baseline_logits[stop_indices] + self.rng.normal(0, 0.15, len(self.vehicles))[bus_indices]
        if day >= CAMPAIGN_START_DAY:
            logits += 0.6 * self.is_in_campaign[stop_indices]
        if day == LAST_DAY:
            logits -= 1.0 * (bus_indices // BUSES_PER_LINE == self.declining_line)
        return logits
