"""Distinguish passengers when the event ids are missing or have been rounded.

Each function takes all the partitions of a table, since its decision applies to the whole table.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from core.identifiers import factorize_identifiers
from etl.errors import InputError
from etl.parsing.field_parsing import extract_groups
from etl.parsing.spill import SpillList
from etl.parsing.table_files import TablePath

MAX_SHOTS = 4  # photos that a turnstile camera takes of one passenger
MIN_WHOLE_MINUTES = 20  # distinct times ending in :00 that show a clock without seconds
MIN_CONFORMING_SHARE = 0.9  # of photos and of passengers, which tolerates a stray name or a lost first shot
HAS_SECONDS_PATTERN = r"\d:\d\d:\d\d|\d[ T_-]\d\d[-._h]\d\d[-._m]\d\d|\d{6}|^[\d.,]+$"
NUMBERED_SHOT_PATTERN = r"^(?P<passenger>.*[^/])[-_/](?P<shot>\d\d?)\.\w+$"
SCIENTIFIC_NOTATION_PATTERN = r"\d(?:[.,]\d+)?[eE]\+\d+"
TRUNCATED_NUMBER_PATTERN = r"[1-9]\d{14}0+"  # a spreadsheet keeps 15 significant digits
MAX_SIGNIFICANT_DIGITS = 15


def check_rounded_identifiers(source: TablePath, partitions: Iterable[tuple[pd.DataFrame, np.ndarray]]) -> None:
    """Raise InputError if a spreadsheet has rounded vehicle or event ids. A partition is rows and their photo counts.

    Ids that end in padding zeros are rounded if every long id does, and one of them has too many photos.
    """

    def check_no_identifiers(identifiers: pd.Series) -> None:
        if len(identifiers):
            raise InputError(
                f"{source}: a spreadsheet has rounded the `{identifiers.name}` ids, as in {identifiers.iloc[0]} on "
                f"line {identifiers.index[0]}, so passengers cannot be told apart. Export the original with that "
                "column as text."
            )

    shared_ids, has_intact_long_id = [], False
    for rows, photo_counts in partitions:
        for column in ("vehicle", "event"):
            check_no_identifiers(rows[column][rows[column].str.fullmatch(SCIENTIFIC_NOTATION_PATTERN)])
        is_truncated = rows["event"].str.fullmatch(TRUNCATED_NUMBER_PATTERN)
        has_intact_long_id |= bool(((rows["event"].str.len() > MAX_SIGNIFICANT_DIGITS) & ~is_truncated).any())
        if is_truncated.any() and not has_intact_long_id:
            counts = pd.Series(photo_counts, rows.index).groupby([rows["vehicle"], rows["event"]]).transform("sum")
            shared_ids.append(rows["event"][is_truncated & (counts > MAX_SHOTS)].iloc[:1].copy())
    if shared_ids and not has_intact_long_id:
        check_no_identifiers(pd.concat(shared_ids).sort_index())


def parse_shot_numbers(photo_paths: pd.Series) -> pd.Series:
    """Return the number that ends each of `photo_paths`. A path with none is omitted."""
    return extract_groups(photo_paths, NUMBERED_SHOT_PATTERN)["shot"].astype(np.int8)


def needs_shot_numbers(partitions: Iterable[tuple[pd.DataFrame, pd.Series]]) -> bool:
    """Return True if no row has an event id or a shot number, and the photos' numbers restart as shot numbers do.

    A partition is rows, and photo paths whose index includes theirs.
    """
    row_count = 0
    shot_counts = Counter[int]()
    repeated_shots = set()  # that occur more than once on a vehicle
    for rows, photo_paths in partitions:
        if "shot" in rows or (rows["event"] != "").any():
            return False
        shots = parse_shot_numbers(photo_paths.loc[rows.index]).to_frame().join(rows["vehicle"])
        row_count += len(rows)
        shot_counts.update(shots["shot"].tolist())
        repeated_shots.update(shots["shot"][shots.duplicated()].tolist())
    low_count = sum(count for shot, count in shot_counts.items() if shot <= MAX_SHOTS)
    is_conforming = _is_conforming(shot_counts.total(), row_count) and _is_conforming(low_count, shot_counts.total())
    return is_conforming and min(shot_counts) in repeated_shots


def _is_conforming(count: int, total: int) -> bool:
    return total > 0 and count / total >= MIN_CONFORMING_SHARE


def needs_passenger_ids(partitions: Iterable[pd.DataFrame]) -> bool:
    """Return True if some rows have no event id, and all of those fall on whole minutes."""
    has_blank_id = False
    for rows in partitions:
        times = rows["local"][rows["event"] == ""].dropna()
        if (times != times.dt.floor("min")).any():
            return False
        has_blank_id |= bool(len(times))
    return has_blank_id


def derive_event_ids(source: TablePath, partitions: SpillList[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield `partitions`, which have a row for each `photo`, with event ids that are derived from the photos' names.

    The first passenger of each minute keeps the blank id, and so the key that the minute has always had.

    Raises:
        InputError: A vehicle has several photos in a minute, and their names do not show whose they are.
    """
    shot_partitions = SpillList(map(_select_unidentified_shots, partitions))
    busiest_shots = pd.concat(shots.nlargest(1, "photo_count") for shots in shot_partitions).sort_index()
    max_photo_count = max(busiest_shots["photo_count"], default=0)
    if max_photo_count <= 1:
        yield from partitions
        return

    totals = sum(map(_count_naming_evidence, shot_partitions), Counter[str]())
    has_numbered_names = _is_conforming(totals["numbered photos"], totals["photos"])
    # Shot numbers restart for each passenger, whereas a camera's running file number does not.
    has_shot_numbers = has_numbered_names and _is_conforming(totals["restarts"], totals["passengers"])
    if has_shot_numbers and (totals["later photos"] or max_photo_count <= MAX_SHOTS):
        for rows, shots in zip(partitions, shot_partitions, strict=True):
            event_ids = shots["passenger"][shots["is_later"]]
            if totals["names"] == totals["passengers"]:  # so that renaming a directory does not change the keys
                event_ids = _strip_directories(event_ids)
            yield rows.assign(event=event_ids.reindex(rows.index).fillna(rows["event"]))
    elif max_photo_count <= MAX_SHOTS and _has_few_exact_times(shot_partitions):
        yield from partitions  # a small file, whose few events may really have occurred on the minute
    else:
        shot = busiest_shots.iloc[busiest_shots["photo_count"].argmax()]
        raise InputError(
            f"{source} has no `event` ids and its times have no seconds, so passengers cannot be told apart: vehicle "
            f"{shot['vehicle']} has {max_photo_count} photos at {shot['time']} (line {shot.name}). "
            "Add an `event` column or seconds, or name the photos PASSENGER-SHOT, as in 17-1.jpg."
        )


def _select_unidentified_shots(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the valid `rows` that have no event id, with these columns added.

    - `minute`: an index of the vehicle and the minute; and `photo_count`, its number of distinct photos.
    - `passenger`, `shot`: the photo's path without its shot number, and that number. A stray name has neither, and so
      joins the first passenger of its minute.
    - `is_later`: whether the passenger is not the first of the minute.
    """
    shots = rows[(rows["event"] == "") & (rows["photo"] != "") & rows["local"].notna() & (rows["vehicle"] != "")]
    minutes = shots.groupby([factorize_identifiers(shots["vehicle"]), "local", "fold"], sort=False).ngroup()
    fields = extract_groups(shots["photo"], NUMBERED_SHOT_PATTERN)
    ranks = pd.Series(pd.factorize(fields["passenger"], sort=True)[0], fields.index)
    is_later = ranks > ranks.groupby(minutes[fields.index]).transform("min")
    return shots[["vehicle", "time", "local"]].assign(
        minute=minutes,
        photo_count=shots["photo"].groupby(minutes).transform("nunique").astype(int),
        passenger=fields["passenger"],
        shot=fields["shot"].astype(np.int8),
        is_later=is_later.reindex(shots.index, fill_value=False),
    )


def _count_naming_evidence(shots: pd.DataFrame) -> Counter[str]:
    numbered_shots = shots.dropna(subset="shot")
    first_shots = numbered_shots.groupby(["minute", "passenger"])["shot"].min()
    names = _strip_directories(numbered_shots["passenger"])
    counts = {
        "photos": len(shots),
        "numbered photos": len(numbered_shots),
        "later photos": int(shots["is_later"].sum()),
        "passengers": len(first_shots),
        "restarts": int((first_shots <= 1).sum()),
        "names": int(names.groupby(numbered_shots["minute"]).nunique().sum()),
    }
    return Counter(counts)


def _strip_directories(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"^.*/", "", regex=True)


def _has_few_exact_times(shot_partitions: Iterable[pd.DataFrame]) -> bool:
    """Return True if every timestamp is written with seconds, and there are fewer than MIN_WHOLE_MINUTES."""
    times = set()
    for shots in shot_partitions:
        times.update(shots["local"].unique())
        if len(times) >= MIN_WHOLE_MINUTES or not shots["time"].str.contains(HAS_SECONDS_PATTERN).all():
            return False
    return True
