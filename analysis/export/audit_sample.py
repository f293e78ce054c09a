"""Export the open audit's labelled events, in the format that `maskmap train` and `maskmap evaluate` read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from analysis.errors import SelectionError
from core.enums import Verdict
from db.repositories import audits

LABEL_COLUMNS = ["file", "label", "event", "split", "stratum", "weight"]


def build_label_table(items: pd.DataFrame) -> pd.DataFrame:
    """Return LABEL_COLUMNS for each photo of the labelled `items`, which must be all of an audit's, in sampled order.

    Each stratum's items alternate between the held-out split and the training split. Unlabelled ones take their turn
    too, so an event's split is the same in every export. `weight` is the number of events that an item represents.
    """
    is_held_out = items.groupby("verdict").cumcount() % 2 == 0
    items = items.assign(
        event=items["number"],
        split=np.where(is_held_out, "dev", "train"),
        stratum_size=items["stratum"],
        stratum=pd.factorize(items["verdict"])[0],  # not the verdict itself, which labellers must not see
    )
    items = items[items["label"].notna() & (items["label"] != "unsure")]
    items = items.assign(
        label=items["label"].replace(Verdict.NO_FACE.value, ""),
        weight=items["stratum_size"] / items.groupby("stratum")["event"].transform("size"),
    )
    photos = items.loc[items.index.repeat(items["photos"].to_numpy())]
    photo_indices = photos.groupby("event").cumcount()
    file_names = [f"{event}-{index}.jpg" for event, index in zip(photos["event"], photo_indices, strict=True)]
    return photos.assign(file=file_names)[LABEL_COLUMNS]


def iterate_labelled_files(connection: Connection, photo_directory: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file of the export, ending with labels.csv."""
    audit_id = audits.get_open_audit_id(connection)
    if audit_id is None:
        raise SelectionError("No audit is open, and a closed one keeps no photos.")
    labels = build_label_table(audits.fetch_items_with_strata(connection, audit_id))
    for file_name in labels["file"]:
        yield file_name, (photo_directory / str(audit_id) / file_name).read_bytes()
    yield "labels.csv", labels.to_csv(index=False, float_format="%.4f").encode()
