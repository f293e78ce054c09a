"""`maskmap judge` on a fleet whose cameras differ, and change between days."""

import io

import pandas as pd

from tests.fixtures.cameras import LABELS, render_camera_photos

CAMERA_BY_VEHICLE_DAY = {
    ("1", "2020-07-13"): "plain",
    ("1", "2020-07-14"): "inverted",  # remounted overnight
    ("2", "2020-07-13"): "conductor",
    ("3", "2020-07-13"): "sideways",
}


def write_photos(delivery_path):
    """Write the fleet's photos, and return its captures table with a `label` column."""
    rows = []
    for (vehicle, day), camera_name in CAMERA_BY_VEHICLE_DAY.items():
        for index, image in enumerate(render_camera_photos(camera_name)):
            (delivery_path / f"{camera_name}-{index}.jpg").write_bytes(image)
            rows.append((len(rows), f"{day} 08:{index:02}:00", vehicle, f"{camera_name}-{index}.jpg", LABELS[index]))
    rows.append((len(rows), "2020-07-14 00:05:00", "2", "conductor-0.jpg", LABELS[0]))  # too few for its own profile
    return pd.DataFrame(rows, columns=["event", "time", "vehicle", "photo", "label"])


def test_verdicts_are_correct_and_independent_of_row_order(maskmap, tmp_path):
    captures = write_photos(tmp_path)
    tables = []
    for ordered_captures in (captures, captures.sample(frac=1, random_state=0)):
        ordered_captures.drop(columns="label").to_csv(tmp_path / "captures.csv", index=False)
        tables.append(pd.read_csv(io.StringIO(maskmap("judge", tmp_path)), index_col="event").sort_index())
    assert tables[0]["verdict"].tolist() == captures["label"].tolist()
    pd.testing.assert_frame_equal(*tables)
