"""The single source of tables of estimates, for pages, downloads, REST, alerts and the command."""

import threading
from collections.abc import Generator, Sequence
from datetime import date
from itertools import groupby
from typing import TYPE_CHECKING

import pandas as pd
from sqlalchemy import Engine

from analysis import geometries, scorecard
from analysis.anomalies import data_quality
from analysis.cache import ResultCache
from analysis.city_metadata import CityMetadata
from analysis.disclosure_control import perturb_metadata
from analysis.errors import NoCityError, SelectionError
from analysis.estimation.change_estimator import estimate_changes
from analysis.estimation.missing_lines import PERIOD_LABELS, list_missing_lines
from analysis.estimation.rate_estimator import Estimates, RateEstimator
from analysis.estimation.trend_estimator import estimate_trend
from analysis.grouping_rules import DATE_GROUPINGS, check_change_grouping, check_grouping
from analysis.statistics.class_breaks import ColourBreaks, compute_colour_breaks
from core.date_range import DateRange
from core.selection import Selection
from db.access import users
from db.aggregates.aggregate_queries import CountReader
from db.repositories import city

if TYPE_CHECKING:
    from core.schemas import ChangeTable, EstimateTable, ScorecardTable

CACHE_SIZE = 384  # results
DEFAULT_TREND_WINDOW_DAYS = 7
MIN_JUDGED_FOR_COLOUR_SCALE = 100  # a smaller row would stretch the scale by chance


class RateRepository:
    """The estimates of one published state of the database. Results are cached; callers get shallow copies."""

    def __init__(
        self,
        engine: Engine,
        city_metadata: CityMetadata,
        min_judged_count: int,
        noise_key: bytes | None = None,
        target: float | None = None,
    ) -> None:
        """With `noise_key`, every figure is derived from perturbed counts."""
        self.engine = engine
        self.city_metadata = city_metadata
        self.min_judged_count = min_judged_count
        self.target = target
        self.is_perturbed = noise_key is not None
        self.cache = ResultCache(CACHE_SIZE)
        self.estimator = RateEstimator(city_metadata, min_judged_count, noise_key)

    @property
    def simulation_marker(self) -> dict[str, str]:
        return self.city_metadata.simulation_marker

    def get_rates(self, selection: Selection, *by: str) -> EstimateTable:
        return self._get_estimates(selection, by).table.copy(deep=False)

    def get_changes(self, before: Selection, after: Selection, *by: str) -> ChangeTable:
        """Return the rates of `after` with their like-for-like changes. `before` must differ in its days only."""
        check_change_grouping(by)

        def compute_table() -> ChangeTable:
            estimates = (self._get_estimates(before, by), self._get_estimates(after, by))
            return estimate_changes(self.estimator, (before, after), estimates, by)

        return self.cache.get_or_compute(("changes", before, after, by), compute_table).copy(deep=False)

    def get_trend(self, selection: Selection, window_days: int = DEFAULT_TREND_WINDOW_DAYS) -> EstimateTable:
        """Return a row for each day, whose corrected shares are like for like over the trailing `window_days`."""
        cache_key = ("trend", selection, window_days)
        table = self.cache.get_or_compute(cache_key, lambda: estimate_trend(self.estimator, selection, window_days))
        return table.copy(deep=False)

    def get_scorecard(self, selection: Selection, by: str, target: float | None = None) -> ScorecardTable:
        """Return the table of `scorecard.build_scorecard`. `target` defaults to the configured one."""
        target = target or self.target
        if target is None:
            raise SelectionError("No target is set. Set MASKMAP_TARGET to a rate, such as 0.9.")
        scorecard.check_scorecard_grouping([by])

        def compute_table() -> ScorecardTable:
            rates, daily_rates = self.get_rates(selection, by), self.get_rates(selection, "day", by)
            return scorecard.build_scorecard(rates, daily_rates, by, target)

        return self.cache.get_or_compute(("scorecard", selection, by, target), compute_table).copy(deep=False)

    def iterate_chunks(
        self, selection: Selection, by: Sequence[str], limit: int | None = None
    ) -> Generator[EstimateTable]:
        """Yield the table of `get_rates` in chunks. `limit` is for a caller that reads only the first chunk."""
        check_grouping(selection, by, self.city_metadata, is_perturbed=self.is_perturbed)
        line_weights = self.estimator.get_line_weights(selection, by)
        return self.estimator.iterate_estimates(self._split_by_period(selection, by), by, limit, line_weights)

    def get_missing_lines(self, selection: Selection) -> pd.DataFrame:
        """Return the table of `analysis.estimation.missing_lines.list_missing_lines`."""
        cache_key = ("missing lines", selection)
        table = self.cache.get_or_compute(cache_key, lambda: list_missing_lines(self.city_metadata, selection))
        return table.copy(deep=False)

    def get_colour_breaks(self) -> ColourBreaks:
        """Return the class breaks that every map and animation frame shares, from the whole history."""

        def compute_breaks() -> ColourBreaks:
            history = Selection(end_date=self.city_metadata.latest_day)
            tables = (self.get_rates(history, "month", "region"), self.get_rates(history, "day"))
            regional_rates, city_rates = (
                table["corrected"][table["judged"] >= MIN_JUDGED_FOR_COLOUR_SCALE].dropna().to_numpy()
                for table in tables
            )
            return compute_colour_breaks(regional_rates, city_rates)

        return self.cache.get_or_compute("colour breaks", compute_breaks)

    def get_stop_peaks(self, selection: Selection) -> pd.Series:
        """Return the series of `CountSnapshot.query_stop_peaks`."""

        def query_peaks() -> pd.Series:
            with self.city_metadata.count_reader.open_snapshot() as snapshot:
                return snapshot.query_stop_peaks(selection)

        return self.cache.get_or_compute(("stop peaks", selection), query_peaks)

    def get_failing_cameras(self, day: date) -> pd.DataFrame:
        """Return the table of `data_quality.detect_failing_cameras`."""

        def detect_cameras() -> pd.DataFrame:
            with self.engine.connect() as connection:
                return data_quality.detect_failing_cameras(connection, day)

        return self.cache.get_or_compute(("failing cameras", day), detect_cameras).copy(deep=False)

    def get_geometries(self, kind: str, boundary_version: int) -> pd.Series:
        """Return the series of `geometries.load_geometries`."""

        def load_geometries() -> pd.Series:
            with self.engine.connect() as connection:
                return geometries.load_geometries(connection, kind, boundary_version)

        return self.city_metadata.cache.get_or_compute(("geometries", kind, boundary_version), load_geometries)

    def get_service_area_bounds(self, boundary_version: int) -> list[float]:
        """Return the bounds of `geometries.compute_service_area_bounds`."""

        def compute_bounds() -> list[float]:
            regions = self.get_geometries("region", boundary_version)
            return geometries.compute_service_area_bounds(regions, self.city_metadata.stops)

        return self.cache.get_or_compute(("service area bounds", boundary_version), compute_bounds)

    def _get_estimates(self, selection: Selection, by: tuple[str, ...]) -> Estimates:
        check_grouping(selection, by, self.city_metadata, is_perturbed=self.is_perturbed)
        return self.cache.get_or_compute(
            ("rates", selection, by), lambda: self.estimator.query_estimates(selection, by)
        )

    def _split_by_period(self, selection: Selection, by: Sequence[str]) -> list[Selection]:
        """Split the selection of a long table by its first grouping, so that its first rows arrive at once."""
        if len(by) < 3 or by[0] not in DATE_GROUPINGS:
            return [selection]
        days = self.city_metadata.get_days_with_data(selection)
        periods = [list(period_days) for _, period_days in groupby(days, PERIOD_LABELS[by[0]])]
        return [selection.replace_dates(DateRange(period[0], period[-1])) for period in periods] or [selection]


class RateRepositoryProvider:
    """Returns the same repositories until something is published."""

    def __init__(self, engine: Engine, min_judged_count: int, target: float | None = None) -> None:
        self.engine = engine
        self.target = target
        self.min_judged_count = min_judged_count
        self._count_reader = CountReader(engine)
        self._perturbed_reader = CountReader(engine, perturbed=True)
        self._repositories: dict[bool, RateRepository] = {}  # by `perturbed`
        self._reload_lock = threading.Lock()

    def get_current(self, *, perturbed: bool = False) -> RateRepository:
        """Return the repository of exact figures or, if `perturbed`, the one for viewers."""
        with self.engine.connect() as connection:
            stored_city = city.fetch_city(connection)
        if stored_city is None:
            raise NoCityError("No city is loaded yet. Run `maskmap city`, then `maskmap run`.")
        # Concurrent requests share one reload. They hold no connection while they wait, or they could exhaust the pool.
        with self._reload_lock:
            if not self._repositories or self._repositories[False].city_metadata.city != stored_city:
                metadata = CityMetadata.from_database(stored_city, self._count_reader)
                repository = RateRepository(self.engine, metadata, self.min_judged_count, target=self.target)
                self._repositories = {False: repository}
            if perturbed not in self._repositories:
                with self.engine.connect() as connection:
                    noise_key = users.fetch_noise_key(connection)
                metadata = perturb_metadata(self._repositories[False].city_metadata, self._perturbed_reader, noise_key)
                self._repositories[True] = RateRepository(
                    self.engine, metadata, self.min_judged_count, noise_key, self.target
                )
            return self._repositories[perturbed]
