"""Parse a delivery and classify a sample of it without storing anything, for `maskmap doctor`."""

from collections import Counter
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd
from sqlalchemy import Engine

from core.enums import MASK_CLASSES, Verdict
from db.repositories import city
from etl.aggregation import apply_city_timezone, load_spatial_joiner
from etl.delivery.delivery_reader import Delivery, read_delivery
from etl.delivery.diagnostics import describe_unknown_lines, describe_unreadable_photos
from etl.delivery.gps_matching import resolve_positions
from etl.errors import InputError
from etl.executors.batch_inference import build_verdict_table
from etl.executors.executor import InferenceExecutor
from etl.line_matching import match_routes
from etl.parsing.input_options import InputOptions

SAMPLE_SIZE = 200  # events
PREVIEW_SIZE = 5  # events
MIN_SHARE = 0.5  # of the sample, for each check
INDENT = " " * 6


def inspect_delivery(engine: Engine, path: Path, executor: InferenceExecutor, input_options: InputOptions) -> str:
    """Describe how the delivery at `path` is parsed.

    Raises:
        InputError: With that description, if less than MIN_SHARE of the sample passes one of the checks.
    """
    with engine.connect() as connection:
        input_options = apply_city_timezone(input_options, connection)
        spatial_joiner, bounds = load_spatial_joiner(connection), city.fetch_bounds(connection)
        routes = city.fetch_feed_routes(connection, date.max)
    delivery = read_delivery(path, input_options)
    if delivery.events.empty:
        raise InputError(f"{path} has no events.")
    positions, rejects = resolve_positions(delivery, input_options, bounds)
    events = delivery.events.assign(**positions)
    sample = events.sample(min(SAMPLE_SIZE, len(events)), random_state=0).sort_index()
    verdicts = build_verdict_table(replace(delivery, events=sample), executor, lambda *_: None)["verdict"]
    shares = {
        "have a readable photo": (verdicts != Verdict.UNREADABLE).mean(),
        "show a face": verdicts.isin(MASK_CLASSES).mean(),
        "have a position": sample["longitude"].notna().mean(),
        "lie in a region": (spatial_joiner.join_events(sample.assign(line=0))["region"] > 0).mean(),
        "have a line": (sample["line"] != "").mean(),
        "are on a line of the feed": match_routes(sample["line"], routes).notna().mean(),
    }
    formatted_shares = ", ".join(f"{share:.0%} {label}" for label, share in shares.items())
    with engine.connect() as connection:
        unknown_lines = describe_unknown_lines(connection, Counter(events["line"]))
    unreadable_reasons = describe_unreadable_photos(delivery, sample[verdicts == Verdict.UNREADABLE])
    details = [
        f"{len(events):,} events from {events['local'].min():%F %R} to {events['local'].max():%F %R}, and "
        f"{len(rejects):,} unusable rows. Of {len(sample)} sampled, {formatted_shares}.",
        *_format_preview(replace(delivery, events=events.head(PREVIEW_SIZE))).splitlines(),
        unreadable_reasons and f"Photos {unreadable_reasons}.",
        unknown_lines and f"Lines {unknown_lines}.",
        _describe_first_reject(rejects),
    ]
    description = f"\n{INDENT}".join(filter(None, details))
    if min(shares.values()) < MIN_SHARE:
        raise InputError(description)
    return description


def _format_preview(delivery: Delivery) -> str:
    """Tabulate each event's timestamp as written and as parsed, its other fields and its photos."""
    preview = delivery.events[["time", "local", "vehicle", "event", "line", "latitude", "longitude"]]
    preview = preview.rename(columns={"time": "time as written", "local": "local time"})
    photo_paths = next(delivery.iterate_photo_batches(len(preview)))
    preview["photos"] = [len(paths) for paths in photo_paths]
    preview["first photo"] = [paths[0] if paths else "" for paths in photo_paths]
    return preview.to_string(index=False, na_rep="")


def _describe_first_reject(rejects: pd.DataFrame) -> str:
    if rejects.empty:
        return ""
    reject = rejects.iloc[0]
    location = reject["file"] if pd.isna(reject["line"]) else f"line {reject['line']} of {reject['file']}"
    return f"The first unusable row is {location}: {reject['reason']}."
