import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.presentation.colours import RATE_COLOURS, ColourScale, build_change_scale
from analysis.presentation.estimates import ChangeClass, classify_change

RATE_SCALE = ColourScale((0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), RATE_COLOURS)


@pytest.mark.parametrize(
    ("earlier_rate", "change", "low", "high", "expected"),
    [
        (0.8, -0.29, -0.6, 0.02, ChangeClass.INCONCLUSIVE),
        (0.8, 0.0, -0.13, 0.13, ChangeClass.INCONCLUSIVE),
        (0.8, 0.004, -0.01, 0.02, ChangeClass.NEGLIGIBLE),
        (0.03, 0.004, -0.01, 0.02, ChangeClass.INCONCLUSIVE),  # 3% may have become 5%
        (0.8, 0.05, 0.01, 0.09, ChangeClass.INCREASE),
        (0.8, -0.05, -0.09, -0.01, ChangeClass.DECREASE),
        (math.nan, math.nan, math.nan, math.nan, ChangeClass.UNAVAILABLE),
    ],
)
def test_change_is_negligible_only_if_its_interval_is_narrow(earlier_rate, change, low, high, expected):
    row = SimpleNamespace(
        corrected_before=earlier_rate, corrected_change=change, corrected_change_low=low, corrected_change_high=high
    )
    assert classify_change(row) is expected


@pytest.mark.parametrize("changes", [[0.40, 0.44, 0.48], [-0.40, -0.44, -0.48], [-0.02, 0.25, 0.45]])
def test_change_scale_distinguishes_changes_above_twenty_points(changes):
    scale = build_change_scale(changes, RATE_SCALE)
    assert len({scale.get_colour(change) for change in changes}) == 3


@given(st.lists(st.floats(-1, 1) | st.just(math.nan)))
def test_change_scale_never_gives_a_large_rise_and_fall_the_same_colour(changes):
    scale = build_change_scale(changes, RATE_SCALE)
    assert list(scale.breaks) == sorted(set(scale.breaks))
    assert len(scale.colours) == len(scale.breaks) + 1
    assert scale.get_colour(-0.11) != scale.get_colour(0.11)
