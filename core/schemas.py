"""The columns of the DataFrames that cross package boundaries.

Tests validate real tables against these schemas. Source code uses the aliases at the end as annotations, and imports
them under `TYPE_CHECKING`, so that no command imports pandera.
"""

from typing import Annotated

import pandas as pd
import pandera.pandas as pandera
from pandera.pandas import Field

from core.enums import PHOTO_QUALITIES, VERDICTS


class DeliveryEventSchema(pandera.DataFrameModel):
    """One row for each event of a delivery, as parsed."""

    key: int = Field(unique=True)
    event: str  # the turnstile's counter; empty if there is none
    time: str  # as written
    vehicle: str = Field(str_length={"min_value": 1})  # with any leading zeros
    line: str  # empty if unknown
    longitude: float = Field(nullable=True)  # not yet checked against the city's bounds
    latitude: float = Field(nullable=True)
    local: pandera.DateTime  # the timestamp in the city's time zone
    fold: bool  # the second occurrence of that local time, when daylight saving ends
    has_offset: bool  # the timestamp specified an instant, rather than a local time
    photo_start: int = Field(ge=0)  # the event's span of Delivery.photo_paths
    photo_stop: int = Field(ge=0)


class EventSchema(pandera.DataFrameModel):
    """One row for each distinct event of a day, as stored."""

    key: int = Field(unique=True)  # a 64-bit hash of the vehicle, the timestamp and the event id
    hour: pandera.Int8 = Field(ge=0, le=23)  # local time
    vehicle: str
    line: str  # as written in the delivery; empty if unknown
    longitude: float = Field(ge=-180, le=180, nullable=True)
    latitude: float = Field(ge=-90, le=90, nullable=True)
    verdict: str = Field(isin=VERDICTS)
    quality: str = Field(isin=[*PHOTO_QUALITIES, ""])  # empty if no photo was readable
    model: pandera.Int32  # a row id of `models`


class LocatedEventSchema(pandera.DataFrameModel):
    """Events after line matching and the spatial join. An id of 0 means unknown."""

    hour: pandera.Int8 = Field(ge=0, le=23)
    vehicle: str
    line: int = Field(ge=0)
    region: int = Field(ge=0)
    stop: int = Field(ge=0)
    hexagon: int = Field(ge=0)  # an H3 index
    verdict: str = Field(isin=VERDICTS)
    quality: str = Field(isin=[*PHOTO_QUALITIES, ""])  # empty if no photo was readable
    model: pandera.Int32
    n: int = Field(ge=1)  # the number of identical events that the row represents


class CountSchema(pandera.DataFrameModel):
    """The summed counts of a selection. The grouping columns precede these."""

    events: int = Field(ge=0)
    mask: int = Field(ge=0)
    incorrect: int = Field(ge=0)
    none: int = Field(ge=0)
    companions: float = Field(ge=0)  # mean number of the row's other judged passengers on the same vehicle and day

    @pandera.dataframe_check
    @classmethod
    def check_judged_at_most_events(cls, counts: pd.DataFrame) -> pd.Series:
        return counts["mask"] + counts["incorrect"] + counts["none"] <= counts["events"]


class EstimateSchema(pandera.DataFrameModel):
    """Rates with 95% intervals, as docs/exports.md describes them. A withheld value is null."""

    events: int = Field(ge=0)
    judged: int = Field(ge=0)
    mask: pd.Int64Dtype = Field(ge=0, nullable=True)
    incorrect: pd.Int64Dtype = Field(ge=0, nullable=True)
    none: pd.Int64Dtype = Field(ge=0, nullable=True)
    rate: float = Field(ge=0, le=1, nullable=True)
    rate_low: float = Field(ge=0, le=1, nullable=True)
    rate_high: float = Field(ge=0, le=1, nullable=True)
    status: pd.CategoricalDtype = Field(isin=["ok", "too_few"])
    corrected: float = Field(ge=0, le=1, nullable=True)
    corrected_low: float = Field(ge=0, le=1, nullable=True)
    corrected_high: float = Field(ge=0, le=1, nullable=True)
    incorrect_share: float = Field(ge=0, le=1, nullable=True)
    incorrect_low: float = Field(ge=0, le=1, nullable=True)
    incorrect_high: float = Field(ge=0, le=1, nullable=True)
    none_share: float = Field(ge=0, le=1, nullable=True)
    none_low: float = Field(ge=0, le=1, nullable=True)
    none_high: float = Field(ge=0, le=1, nullable=True)
    audit: pd.CategoricalDtype = Field(isin=["audited", "unaudited"])
    represented: float = Field(ge=0, le=1)
    caution: pd.CategoricalDtype

    @pandera.dataframe_check
    @classmethod
    def check_corrected_is_filled(cls, estimates: pd.DataFrame) -> pd.Series:
        is_within = estimates["corrected"].between(estimates["corrected_low"], estimates["corrected_high"])
        return is_within == estimates["rate"].notna()

    @pandera.dataframe_check
    @classmethod
    def check_interval_contains_rate(cls, estimates: pd.DataFrame) -> pd.Series:
        return estimates["rate"].isna() | estimates["rate"].between(estimates["rate_low"], estimates["rate_high"])


class ChangeSchema(EstimateSchema):
    """Estimates with those of an earlier period, and the like-for-like changes from it."""

    events_before: int = Field(ge=0)
    judged_before: int = Field(ge=0)
    rate_before: float = Field(ge=0, le=1, nullable=True)
    rate_low_before: float = Field(ge=0, le=1, nullable=True)
    rate_high_before: float = Field(ge=0, le=1, nullable=True)
    corrected_before: float = Field(ge=0, le=1, nullable=True)
    change: float = Field(ge=-1, le=1, nullable=True)
    change_low: float = Field(ge=-1, le=1, nullable=True)
    change_high: float = Field(ge=-1, le=1, nullable=True)
    corrected_change: float = Field(ge=-1, le=1, nullable=True)
    corrected_change_low: float = Field(ge=-1, le=1, nullable=True)
    corrected_change_high: float = Field(ge=-1, le=1, nullable=True)
    mix_change: float = Field(nullable=True)


class ScorecardSchema(EstimateSchema):
    """Estimates compared with a target."""

    target: float = Field(gt=0, le=1)
    gap: float = Field(ge=-1, le=1, nullable=True)
    standing: str = Field(isin=["below", "unclear", "above", "too_few"])
    days: int = Field(ge=0)
    days_below: int = Field(ge=0)


type DeliveryEventTable = Annotated[pd.DataFrame, DeliveryEventSchema]
type EventTable = Annotated[pd.DataFrame, EventSchema]
type LocatedEventTable = Annotated[pd.DataFrame, LocatedEventSchema]
type CountTable = Annotated[pd.DataFrame, CountSchema]
type EstimateTable = Annotated[pd.DataFrame, EstimateSchema]
type ChangeTable = Annotated[pd.DataFrame, ChangeSchema]
type ScorecardTable = Annotated[pd.DataFrame, ScorecardSchema]
