"""The prediction for one event."""

from typing import NamedTuple


class EventPrediction(NamedTuple):
    verdict: str  # a Verdict value
    quality: str | None = None  # a PhotoQuality value; None if no photo could be decoded
    confidence: float | None = None  # the calibrated probability that the verdict is correct; None without a face
    mask_probability: float | None = None  # the probability of `mask`, given that there is a face
