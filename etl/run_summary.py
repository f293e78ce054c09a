"""The outcome of a successful run, for the terminal and the alerts."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from core.enums import MASK_CLASSES, VERDICTS, Verdict
from db.repositories import cameras, events
from etl.classification import StagedDelivery

MAX_LISTED_CAMERAS = 10


@dataclass(frozen=True)
class RunSummary:
    path: Path
    delivery_id: int
    run_id: int
    is_repeat: bool  # this version of the captures table has been published before
    events: int
    known: int  # counted before, so not classified again
    sealed: int  # on sealed days, so omitted
    sealed_days: list[date]
    erased_count: int
    excluded_count: int  # events of excluded cameras
    unlocated_count: int
    verdict_counts: dict[str, int]  # of the events that are neither sealed, erased nor excluded
    unusual_vehicles: list[str]  # whose camera has an unusual profile
    unclassifiable_cameras: list[tuple[str, date]]  # (vehicle, day), excluded automatically
    rejects: pd.DataFrame
    elapsed_seconds: float
    unreadable_reasons: str = ""
    unknown_lines: str = ""  # that no feed has
    crashed_photos: list[str] = field(default_factory=list)  # skipped, since they crash a worker

    def __str__(self) -> str:
        counted_count = sum(self.verdict_counts.values())
        judged_count = sum(self.verdict_counts[verdict] for verdict in MASK_CLASSES)
        subtotals = {
            "counted before": self.known,
            "with no position": self.unlocated_count,
            "on sealed days, left out": self.sealed,
            "of excluded cameras": self.excluded_count,
            "erased": self.erased_count,
        }
        formatted_subtotals = [f"{count:,} {label}" for label, count in subtotals.items() if count]
        lines = {
            "events": ", ".join([f"{self.events:,}", *formatted_subtotals]),
            "verdicts": ", ".join(f"{count:,} {verdict}" for verdict, count in self.verdict_counts.items()),
            "coverage": f"{judged_count / counted_count:.1%} judged" if counted_count else "no events",
            "rate": "nobody was judged",
        }
        if judged_count:
            lines["rate"] = f"{self.verdict_counts[Verdict.MASK] / judged_count:.1%} wore a mask properly"
        if self.unreadable_reasons:
            lines["photos"] = self.unreadable_reasons
        if self.unknown_lines:
            lines["lines"] = self.unknown_lines
        if self.unusual_vehicles:
            lines["cameras"] = f"{len(self.unusual_vehicles):,} with an unusual profile; `maskmap status` lists them"
        if self.unclassifiable_cameras:
            lines["excluded"] = f"not classifiable: {self.format_unclassifiable_cameras()}"
        lines["time"] = f"{self.elapsed_seconds:.1f} s"
        return "\n".join(f"  {label:9} {text}" for label, text in lines.items())

    def format_unclassifiable_cameras(self) -> str:
        names = [f"vehicle {vehicle} on {day}" for vehicle, day in self.unclassifiable_cameras]
        if len(names) > MAX_LISTED_CAMERAS:
            names[MAX_LISTED_CAMERAS:] = [f"and {len(names) - MAX_LISTED_CAMERAS:,} more"]
        return ", ".join(names)


def summarize_run(connection: Connection, delivery: StagedDelivery, publishing_seconds: float) -> RunSummary:
    """Summarize the published rows of the events of `delivery`."""
    plan, days = delivery.plan, sorted(delivery.plan.days)
    totals = Counter[str]()
    for partition in plan.staged_partitions:
        totals.update(_count_published_events(connection, days, partition.keys))

    profiles = delivery.unusual_profiles
    unusual_cameras = set(zip(profiles["vehicle"], profiles["day"], strict=True))
    unclassifiable_cameras = unusual_cameras.intersection(cameras.list_automatic_exclusions(connection, days))
    return RunSummary(
        path=plan.run.path,
        delivery_id=plan.run.delivery_id,
        run_id=plan.run.id,
        is_repeat=plan.run.is_repeat,
        events=plan.event_count,
        known=plan.known_count,
        sealed=plan.sealed_count,
        sealed_days=sorted(plan.sealed_days),
        erased_count=plan.erased_count,
        excluded_count=totals["excluded"],
        unlocated_count=totals["unlocated"],
        verdict_counts={verdict: totals[verdict] for verdict in VERDICTS},
        unusual_vehicles=sorted(set(profiles["vehicle"])),
        unclassifiable_cameras=sorted(unclassifiable_cameras),
        rejects=plan.rejects,
        elapsed_seconds=delivery.elapsed_seconds + publishing_seconds,
        unreadable_reasons=delivery.unreadable_reasons,
        unknown_lines=plan.unknown_lines,
        crashed_photos=delivery.crashed_photos,
    )


def _count_published_events(connection: Connection, days: list[date], keys: np.ndarray) -> dict[str, int]:
    """Count the events with `keys` that are excluded, those with no position, and those counted with each verdict."""
    rows = events.fetch_published_events(connection, days, "longitude", keys=keys)
    is_excluded = rows["key"].isin(events.fetch_excluded_keys(connection, days, keys))
    is_located = rows["key"].isin(rows["key"][rows["longitude"].notna()])  # by any delivery's row
    verdict_counts = rows["verdict"][rows["best"] & ~is_excluded].value_counts()
    return {
        "excluded": int((rows["best"] & is_excluded).sum()),
        "unlocated": int((rows["best"] & ~is_located).sum()),
        **{str(verdict): count for verdict, count in verdict_counts.items()},
    }
