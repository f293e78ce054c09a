"""Grouping of photos into passengers, when timestamps are too coarse or too fine to do it alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.delivery.delivery_reader import read_delivery
from etl.errors import InputError
from etl.parsing.input_options import InputOptions
from tests.fixtures.captures import list_event_photos, read_captures_text


def read_captures(directory, photos, time="2020-07-13 06:41"):
    rows = "".join(f"{time},20417,{photo}\n" for photo in photos)
    (directory / "captures.csv").write_text(f"time,vehicle,photo\n{rows}")
    return read_delivery(directory, InputOptions())


@settings(max_examples=15)
@given(
    shot_counts=st.lists(st.integers(1, 4), min_size=1, max_size=8),
    template=st.sampled_from(["photos/{}-{}.jpg", "bus.zip/IMG_{}_0{}.JPG", "{}/{}.png", "{}/face-{}.jpg"]),
    time=st.sampled_from(["2020-07-13 06:41", "13/07/2020 06:41:00"]),
)
def test_numbered_shots_are_grouped_by_passenger(tmp_path_factory, shot_counts, template, time):
    expected = [
        [template.format(index, shot + 1) for shot in range(count)] for index, count in enumerate(shot_counts, 8)
    ]
    delivery = read_captures(tmp_path_factory.mktemp("day"), [photo for each in expected for photo in each], time)
    assert next(delivery.iterate_photo_batches(10)) == expected
    assert delivery.events["key"].is_unique


def test_keys_survive_growth_and_reordering(tmp_path):
    first_keys = read_captures(tmp_path, ["17-1.jpg"]).events["key"].tolist()
    grown_keys = read_captures(tmp_path, ["17-1.jpg", "18-1.jpg"]).events["key"].tolist()
    reordered_keys = read_captures(tmp_path, ["new/18-1.jpg", "new/17-1.jpg"]).events["key"].tolist()
    assert grown_keys[:1] == first_keys
    assert reordered_keys == grown_keys[::-1]


@pytest.mark.parametrize("template", ["p{}.jpg", "IMG_{}.jpg", "IMG_000{}.jpg", "photos/{}.jpg"])
@pytest.mark.parametrize("time", ["2020-07-13 06:41", "2020-07-13 06:41:00"])
def test_ambiguous_photo_names_are_refused_with_cause(tmp_path, template, time):
    with pytest.raises(InputError, match=r"no `event` ids and its times have no seconds.* 20417 has 6 photos"):
        read_captures(tmp_path, [template.format(number) for number in range(1, 7)], time)


@pytest.mark.parametrize("time", ["2020-07-13 06:41:09", "2020-07-13 06:41:00"])
def test_photos_with_same_second_are_one_passenger(tmp_path, time):
    assert len(read_captures(tmp_path, ["a.jpg", "b.jpg"], time).events) == 1


def test_one_stray_photo_name_does_not_refuse_file(tmp_path):
    photos = [f"{passenger}-{shot}.jpg" for passenger in range(6) for shot in (1, 2)]
    assert len(read_captures(tmp_path, [*photos, "NULL"]).events) == 6


def read_timed_photos(directory, rows):
    """Read rows of (event id, seconds after 06:41, photo path), all of one vehicle."""
    lines = [f"{event},2020-07-13 06:41:{seconds:06.3f},20417,{photo}\n" for event, seconds, photo in rows]
    return read_captures_text(directory, "event,time,vehicle,photo\n" + "".join(lines))


@pytest.mark.parametrize(
    ("event_template", "photo_template", "shot_interval"),
    [("{}", "{}{}.jpg", 0.2), ("{}", "{}{}.jpg", 2), ("", "{}-{}.jpg", 1), ("", "{}{}.jpg", 0.2)],
)
def test_photos_with_their_own_timestamps_form_one_event_with_first_photos_key(
    tmp_path, event_template, photo_template, shot_interval
):
    rows = [
        (event_template.format(passenger), 5 * passenger + shot * shot_interval, photo_template.format(passenger, shot))
        for passenger in range(1, 6)
        for shot in (1, 2, 3)
    ]
    delivery = read_timed_photos(tmp_path, rows[::-1])
    assert [len(paths) for paths in list_event_photos(delivery)] == [3] * 5
    assert set(delivery.events["key"]) == set(read_timed_photos(tmp_path, rows[::3]).events["key"])


@pytest.mark.parametrize(("event_id", "passenger_count"), [("", 3), ("0", 3), ("NULL", 3), ("7", 10)])
def test_constant_event_id_does_not_merge_consecutive_passengers(tmp_path, event_id, passenger_count):
    rows = [(event_id, 1 + 2 * index, f"IMG_{index}.jpg") for index in range(passenger_count)]
    assert len(read_timed_photos(tmp_path, rows).events) == passenger_count
