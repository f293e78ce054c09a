"""Explain, for a run's summary, why photos are unreadable and which lines the feeds lack."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import pandas as pd
from sqlalchemy import Connection

from db.repositories import city
from etl.delivery.delivery_reader import Delivery
from etl.delivery.image_reader import UnreadablePhotoError, read_photo_file
from etl.line_matching import match_routes
from inference.errors import InferenceError

MAX_EXAMINED_EVENTS = 200
MAX_LISTED_LINES = 10
MAX_QUOTED_PATH_LENGTH = 120  # characters


@dataclass
class UnreadableSample:
    """The first photos of the unreadable events with the lowest keys, which are a random sample of them."""

    delivery_path: Path
    event_count: int = 0
    first_photos: list[tuple[int, str]] = field(default_factory=list)  # key, and a path or ""

    def add_events(self, delivery: Delivery, unreadable_events: pd.DataFrame) -> None:
        if unreadable_events.empty:
            return
        sample = unreadable_events.nsmallest(MAX_EXAMINED_EVENTS, "key")
        (photo_paths,) = replace(delivery, events=sample).iterate_photo_batches(len(sample))
        first_photos = zip(sample["key"], (paths[0] if paths else "" for paths in photo_paths), strict=True)
        self.first_photos = sorted([*self.first_photos, *first_photos])[:MAX_EXAMINED_EVENTS]
        self.event_count += len(unreadable_events)

    def describe_reasons(self) -> str:
        """Return the number of sampled events for each reason, with an example; or "" if there are none."""
        if not self.event_count:
            return ""
        paths_by_reason = defaultdict(list)
        for path in sorted(path for _, path in self.first_photos):
            reason = _diagnose_photo(self.delivery_path, path) if path else "the event has no photo"
            paths_by_reason[reason].append(path)
        descriptions = []
        for reason, paths in sorted(paths_by_reason.items(), key=lambda item: -len(item[1])):
            example = f" ({paths[0][:MAX_QUOTED_PATH_LENGTH]!r})" if paths[0] else ""
            descriptions.append(f"{len(paths):,} because {reason}{example}")
        scope = f", of {MAX_EXAMINED_EVENTS:,} sampled" if self.event_count > MAX_EXAMINED_EVENTS else ""
        return f"unreadable{scope}: {'; '.join(descriptions)}"


def describe_unreadable_photos(delivery: Delivery, unreadable_events: pd.DataFrame) -> str:
    sample = UnreadableSample(delivery.directory)
    sample.add_events(delivery, unreadable_events)
    return sample.describe_reasons()


def _diagnose_photo(delivery_path: Path, photo_path: str) -> str:
    # Imported here, so that a run with no unreadable photo does not load OpenCV in the main process.
    from inference.imaging.clip_frames import is_clip, sample_clip_frames
    from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, MAX_IMAGE_BYTES, decode_image

    try:
        content = read_photo_file(delivery_path, photo_path, MAX_IMAGE_BYTES + 1)
        if not content:
            return "the file is empty"
        if not is_clip(content):
            decode_image(content, EVENT_IMAGE_SIDE)
        elif not any(sample_clip_frames(content)):
            return "the clip has no decodable frame"
    except (UnreadablePhotoError, InferenceError) as error:
        return str(error)
    return "the models could not process it"


def describe_unknown_lines(connection: Connection, event_counts_by_line: Mapping[str, int]) -> str:
    """List the lines that no feed has, most frequent first; or return "" if there are none."""
    event_counts = pd.Series(event_counts_by_line, dtype=int).drop("", errors="ignore")
    event_counts = event_counts.sort_index().sort_values(ascending=False, kind="stable")
    spellings = pd.Series(event_counts.index, event_counts.index, str)
    event_counts = event_counts[match_routes(spellings, city.fetch_feed_routes(connection, date.max)).isna()]
    if event_counts.empty:
        return ""
    descriptions = [f"{line!r} ({count:,})" for line, count in event_counts.head(MAX_LISTED_LINES).items()]
    if len(event_counts) > MAX_LISTED_LINES:
        descriptions.append(f"and {len(event_counts) - MAX_LISTED_LINES:,} more")
    return f"not in the feed, with their events: {', '.join(descriptions)}"
