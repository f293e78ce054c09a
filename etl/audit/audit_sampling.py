"""Draw an audit's stratified sample of events, and copy their photos for labelling."""

import shutil
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sqlalchemy import Connection, Engine

from core.date_range import DateRange
from core.enums import Verdict
from core.identifiers import normalize_identifiers
from db.connection import AUDIT_LOCK, acquire_advisory_lock
from db.repositories import audits, cameras, events
from db.retention.erasure import save_audit_keys
from etl.aggregation import apply_city_timezone
from etl.delivery.delivery_reader import Delivery
from etl.delivery.image_reader import read_image_bytes
from etl.delivery.timezone_history import read_with_stored_keys
from etl.errors import InputError
from etl.parsing.input_options import InputOptions
from inference.cascade.camera_profile import UNKNOWN_CAMERA, CameraProfile
from inference.cascade.views import warp_photo
from inference.imaging.image_decoding import REENCODED_IMAGE_SIDE, decode_valid_images, reencode_without_metadata

MIN_MASK_SHARE = 0.3  # of a sample
AUDIT_LIFETIME = timedelta(days=14)
MAX_PHOTOS_PER_ITEM = 4


def allocate_sample_sizes(stratum_sizes: pd.Series, sample_size: int) -> pd.Series:
    """Return how many events to draw from each stratum, in proportion to the square root of its size.

    That oversamples the rare verdicts, where errors concentrate. At a low rate, false `mask` verdicts dominate the
    error, so that stratum gets at least MIN_MASK_SHARE of the sample.
    """
    weights = stratum_sizes**0.5
    if Verdict.MASK in weights.index:
        min_weight = weights.drop(Verdict.MASK).sum() * MIN_MASK_SHARE / (1 - MIN_MASK_SHARE)
        weights[Verdict.MASK] = max(weights[Verdict.MASK], min_weight)
    allocation = stratum_sizes * 0
    for _ in range(min(sample_size, stratum_sizes.sum())):
        priorities = weights / (allocation + 0.5)  # the Sainte-Laguë method
        allocation.iloc[int(priorities.where(allocation < stratum_sizes, 0).argmax())] += 1
    return allocation


def draw_audit_sample(
    engine: Engine,
    delivery_path: Path,
    input_options: InputOptions,
    sample_size: int,
    audit_photo_directory: Path,
    rng: np.random.Generator,
) -> int:
    """Open an audit of a delivery that has been run, and return its number of items."""
    with engine.begin() as connection:
        acquire_advisory_lock(connection, AUDIT_LOCK)  # or a purge would delete the photos as an interrupted audit's
        if open_audit_id := audits.get_open_audit_id(connection):
            raise InputError(f"Audit {open_audit_id} is open. Finish it, then close it with `maskmap audit --close`.")
        population = _read_population(connection, delivery_path, input_options)
        candidates = population.events.sample(frac=1, random_state=rng)
        stratum_sizes = candidates["verdict"].value_counts()
        quotas = candidates["verdict"].map(allocate_sample_sizes(stratum_sizes, sample_size))
        sample = candidates[candidates.groupby("verdict").cumcount() < quotas]
        sample = sample.sample(frac=1, random_state=rng)  # so that any prefix is an unbiased sample

        audit_id = audits.create_audit(connection, int(sample["model"].iloc[0]), AUDIT_LIFETIME)
        audit_photo_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        profiles = _fetch_camera_geometries(connection, sample)
        photo_counts = _copy_photos(replace(population, events=sample), profiles, audit_photo_directory / str(audit_id))
        items = sample[["verdict"]].assign(
            number=range(len(sample)), stratum=sample["verdict"].map(stratum_sizes), photos=photo_counts
        )
        audits.add_items(connection, audit_id, items)
        save_audit_keys(connection, audit_id, sample["key"].tolist())
    return len(sample)


def _read_population(connection: Connection, delivery_path: Path, input_options: InputOptions) -> Delivery:
    """Return the delivery's counted events that have a readable verdict of its most frequent model."""
    delivery, history = read_with_stored_keys(connection, delivery_path, apply_city_timezone(input_options, connection))
    days = sorted({*delivery.events["local"].dt.date, *history.former_days})
    rows = events.fetch_published_events(connection, days, "model")
    is_excluded = rows["key"].isin(events.fetch_excluded_keys(connection, days))
    rows = rows[rows["best"] & (rows["verdict"] != Verdict.UNREADABLE) & ~is_excluded]
    classified_events = delivery.events.merge(rows, on="key")
    if classified_events.empty:
        raise InputError(f"{delivery_path} has no verdicts to audit. Run it first; a sealed day keeps none.")
    main_model = classified_events["model"].mode()[0]
    return replace(delivery, events=classified_events[classified_events["model"] == main_model])


def _fetch_camera_geometries(connection: Connection, sample: pd.DataFrame) -> list[CameraProfile]:
    """Return a profile with only the stored rotation and aspect correction for each event of `sample`."""
    event_days = sample["local"].dt.date
    stored = cameras.fetch_unusual_profiles(connection, DateRange(event_days.min(), event_days.max()))
    profiles = {
        (row["vehicle"], row["day"]): CameraProfile(row["rotation_degrees"], row["aspect_correction"])
        for row in stored.to_dict("records")
    }
    camera_days = zip(normalize_identifiers(sample["vehicle"]), event_days, strict=True)
    return [profiles.get(camera_day, UNKNOWN_CAMERA) for camera_day in camera_days]


def _copy_photos(sample: Delivery, profiles: list[CameraProfile], output_directory: Path) -> list[int]:
    """Write each event's photos as `{number}-{index}.jpg`, upright and without metadata, and return their counts.

    On any exception, delete `output_directory`.
    """
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    photo_counts = []
    try:
        for number, (photo_paths,) in enumerate(sample.iterate_photo_batches(1)):
            encoded_images = reencode_without_metadata(read_image_bytes(sample.directory, photo_paths))
            copies = list(islice(encoded_images, MAX_PHOTOS_PER_ITEM))
            if not copies:
                raise InputError(
                    f"Photos that were classified are no longer in {sample.directory}, such as {photo_paths[:1]}, "
                    "so the sample would be biased."
                )
            for index, content in enumerate(copies):
                (output_directory / f"{number}-{index}.jpg").write_bytes(_correct_geometry(content, profiles[number]))
            photo_counts.append(len(copies))
    except BaseException:
        shutil.rmtree(output_directory, ignore_errors=True)
        raise
    return photo_counts


def _correct_geometry(jpeg: bytes, profile: CameraProfile) -> bytes:
    if not profile.needs_warp:
        return jpeg
    (photo,) = decode_valid_images([jpeg], REENCODED_IMAGE_SIDE)
    return cv2.imencode(".jpg", warp_photo(photo, profile).pixels)[1].tobytes()
