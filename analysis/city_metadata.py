"""The small tables that describe the city and its data, read once after each publish."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd

from analysis.anomalies.data_quality import SERVICE_HOURS, compute_daily_event_counts, find_latest_day
from analysis.cache import ResultCache
from analysis.errors import SelectionError
from analysis.estimation.line_activity import LineActivity
from analysis.statistics.confusion_prior import load_confusion_prior
from analysis.statistics.error_models import ErrorModel, build_error_model
from analysis.statistics.intraclass_correlation import ICC_WINDOW_DAYS, estimate_intraclass_correlation
from core.enums import MASK_CLASSES
from core.selection import Selection
from db.aggregates.aggregate_queries import CountReader, CountSnapshot, fetch_model_counts, fetch_model_names
from db.repositories import audits, cameras, city, days, line_groups, line_service, policies
from db.repositories.city import City
from db.repositories.policies import Policy

MIXED_MODELS = 0  # in place of a model's row id
CACHE_SIZE = 48  # results


@dataclass(frozen=True, eq=False)
class CityMetadata:
    city: City
    line_names: dict[str, str]  # the long name of each line
    region_districts: dict[str, str]
    region_ids: dict[str, int]
    operator_lines: dict[str, tuple[str, ...]]
    group_lines: dict[str, tuple[str, ...]]
    stops: pd.DataFrame  # name, longitude, latitude and code, indexed by id
    daily_event_counts: pd.DataFrame  # see `compute_daily_event_counts`
    boundary_version_by_day: dict[date, int]  # has every day with data, in order
    model_id_by_day: dict[date, int]  # a key of `model_names`, or MIXED_MODELS
    model_names: dict[int, str]  # the model id that users see, by row id
    model_counts: pd.DataFrame  # see `fetch_model_counts`
    audit_results: pd.DataFrame  # see `db.repositories.audits.fetch_results`
    policies: list[Policy]
    intraclass_correlation: float
    latest_day: date | None  # see `find_latest_day`; later days may hold a few events
    count_reader: CountReader
    cache: ResultCache = field(default_factory=lambda: ResultCache(CACHE_SIZE))  # shared by all roles

    @classmethod
    def from_database(cls, stored_city: City, count_reader: CountReader) -> Self:
        with count_reader.open_snapshot() as snapshot:
            connection = snapshot.connection
            counted_days = days.fetch_days(connection)
            daily_event_counts = compute_daily_event_counts(counted_days)
            service_event_counts = _count_service_events(snapshot)
            latest_day = find_latest_day(daily_event_counts["events"].dropna(), service_event_counts)
            anova_sums = cameras.fetch_anova_sums(connection, latest_day or date.today(), ICC_WINDOW_DAYS)
            lines, regions = city.fetch_lines(connection), city.fetch_regions(connection)
            return cls(
                city=stored_city,
                line_names=dict(lines[["name", "long_name"]].to_numpy().tolist()),
                region_districts=dict(regions[["name", "district"]].to_numpy().tolist()),
                region_ids=dict(regions[["name", "id"]].to_numpy().tolist()),
                operator_lines=_collect_members(lines[["name", "operator"]].to_numpy()),
                group_lines=_collect_members(line_groups.fetch_line_groups(connection)[["line", "name"]].to_numpy()),
                stops=city.fetch_stops(connection).set_index("id"),
                daily_event_counts=daily_event_counts,
                boundary_version_by_day=dict(counted_days[["day", "division"]].to_numpy().tolist()),
                model_id_by_day=dict(counted_days[["day", "model"]].to_numpy().tolist()),
                model_names=fetch_model_names(connection),
                model_counts=fetch_model_counts(connection),
                audit_results=audits.fetch_results(connection),
                policies=policies.fetch_policies(connection),
                intraclass_correlation=estimate_intraclass_correlation(anova_sums),
                latest_day=latest_day,
                count_reader=count_reader,
            )

    @property
    def earliest_day(self) -> date | None:
        return next(iter(self.boundary_version_by_day), None)

    @property
    def simulation_marker(self) -> dict[str, str]:
        """The column that every table of a simulated city carries."""
        return {"data": "simulated"} if self.city.simulated else {}

    @cached_property
    def district_regions(self) -> dict[str, tuple[str, ...]]:
        return _collect_members(self.region_districts.items())

    def get_members(self, kind: str) -> dict[str, tuple[str, ...]]:
        """Return the regions of each district, or the lines of each operator or group. There must be at least one."""
        members = {"district": self.district_regions, "operator": self.operator_lines, "group": self.group_lines}[kind]
        if members:
            return members
        if kind == "operator":
            raise SelectionError("No operators are stored. Load the feed again with `maskmap city --gtfs FEED`.")
        if kind == "group":
            raise SelectionError("No groups of lines are stored. Load them with `maskmap city --groups FILE`.")
        raise SelectionError("No districts are stored. Load them with `maskmap city --regions FILE --districts FILE`.")

    @cached_property
    def flagged_days(self) -> dict[str, list[date]]:
        """The days that are `incomplete`, and those with `low_coverage`."""
        table = self.daily_event_counts
        return {flag: table.index[table[flag]].tolist() for flag in ("incomplete", "low_coverage")}

    @cached_property
    def line_activity(self) -> LineActivity:
        with self.count_reader.open_snapshot() as snapshot:
            imported_boardings = line_service.fetch_boardings(snapshot.connection)
            retirement_days = line_service.fetch_retirement_days(snapshot.connection)
            return LineActivity.from_database(
                snapshot, imported_boardings, retirement_days, self.latest_day or date.max
            )

    @cached_property
    def error_models(self) -> dict[int, ErrorModel]:
        """The error model of each model that has counts, by row id."""
        totals = self.model_counts.groupby("model")[list(MASK_CLASSES)].sum()
        return {
            model: build_error_model(
                load_confusion_prior(self.model_names[model]),
                self.audit_results[self.audit_results["model"] == model],
                verdict_counts,
            )
            for model, verdict_counts in zip(totals.index.tolist(), totals.to_numpy(float), strict=True)
        }

    @cached_property
    def _error_model_by_day(self) -> dict[date, ErrorModel]:
        """Days that several models classified share a mixture if their proportions round to the same tenths."""
        judged_counts = self.model_counts.set_index(["day", "model"]).sum(axis=1)
        mixtures: dict[tuple[tuple[int, float], ...], ErrorModel] = {}
        error_model_by_day = {}
        for day, model in self.model_id_by_day.items():
            if model in self.error_models:
                error_model_by_day[day] = self.error_models[model]
            elif day in judged_counts.index:
                counts = judged_counts.loc[day] + 1e-9
                shares = tuple((counts / counts.sum()).round(1).clip(0.01).items())
                if shares not in mixtures:
                    models = [self.error_models[part] for part, _ in shares]
                    mixtures[shares] = ErrorModel.from_mixture(models, [share for _, share in shares])
                error_model_by_day[day] = mixtures[shares]
        return error_model_by_day

    @cached_property
    def _latest_error_model(self) -> ErrorModel:
        if self._error_model_by_day:
            return self._error_model_by_day[max(self._error_model_by_day)]
        return ErrorModel.from_prior(load_confusion_prior(""), np.zeros(len(MASK_CLASSES)))

    def group_days_by_error_model(self, selected_days: Iterable[date]) -> dict[ErrorModel, list[date]]:
        """Return at least one group. A day published since this object was read takes the latest error model."""
        days_by_model: dict[ErrorModel, list[date]] = {}
        for day in selected_days:
            days_by_model.setdefault(self._error_model_by_day.get(day, self._latest_error_model), []).append(day)
        return days_by_model or {self._latest_error_model: []}

    def select_latest_day(self, candidates: Iterable[date]) -> date:
        """Return the last of `candidates` that is not after `latest_day`, or the first if all of them are."""
        ordered_days = sorted(candidates)
        delivered_days = [day for day in ordered_days if self.latest_day and day <= self.latest_day]
        return delivered_days[-1] if delivered_days else ordered_days[0]

    def get_days_with_data(self, selection: Selection) -> list[date]:
        return [day for day in self.boundary_version_by_day if selection.contains_day(day)]

    def get_model_id(self, selection: Selection) -> int:
        """Return the row id of the model that classified every day of `selection`, or MIXED_MODELS."""
        models = {self.model_id_by_day[day] for day in self.get_days_with_data(selection)}
        return models.pop() if len(models) == 1 else MIXED_MODELS

    def list_model_names(self, selection: Selection) -> list[str]:
        """Return the ids of the models that classified any event on the days of `selection`."""
        is_selected = self.model_counts["day"].isin(self.get_days_with_data(selection))
        return [self.model_names[model] for model in self.model_counts["model"][is_selected].unique()]

    def get_boundary_version(self, day: date | None) -> int:
        """Return the version of the regions in force on `day`, by default the latest day with data."""
        versions = self.boundary_version_by_day
        earlier_versions = [version for counted_day, version in versions.items() if counted_day <= (day or date.max)]
        if earlier_versions:
            return earlier_versions[-1]
        return next(iter(versions.values()), self.city.boundary_version)

    def get_change_days(self, kind: Literal["division", "model"]) -> list[date]:
        """Return the days on which the regions or the model changed. A day of mixed models starts the change."""
        history = self.boundary_version_by_day if kind == "division" else self.model_id_by_day
        return [
            day
            for (_, previous), (day, current) in pairwise(history.items())
            if previous != current and (kind == "division" or previous != MIXED_MODELS)
        ]


def _collect_members(pairs: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """Convert `pairs` of a member and a set name to each set's sorted members. A blank set name is omitted."""
    members_by_name: dict[str, list[str]] = {}
    for member, name in pairs:
        members_by_name.setdefault(name, []).append(member)
    return {name: tuple(sorted(members)) for name, members in sorted(members_by_name.items()) if name}


def _count_service_events(snapshot: CountSnapshot) -> pd.Series:
    """Return the number of events in SERVICE_HOURS, indexed by day."""
    counts = snapshot.query_counts(Selection(hours=SERVICE_HOURS), ["day"])
    return pd.Series(counts["events"].to_numpy(), [date.fromisoformat(day) for day in counts["day"].tolist()])
