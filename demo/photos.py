"""Generate a delivery of turnstile photos, by drawing masks on a public-domain portrait."""

from datetime import date
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from skimage import data

from inference.errors import InferenceError
from inference.event_classification import classify_events
from inference.imaging.cropping import compute_crop_transform
from inference.imaging.synthetic_masks import draw_mask
from inference.profiles import PROFILES
from inference.runtime.model_registry import ModelRegistry

WIDTH, HEIGHT = 640, 480


class Portrait:
    """NASA's photo of an astronaut, which scikit-image bundles."""

    def __init__(self) -> None:
        self.photo = cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2BGR)
        self.face = ModelRegistry().one_stage_detector.detect_faces([self.photo], include_small=True)[0][:1]

    def render_turnstile_photo(self, verdict: str, rng: np.random.Generator, *, dark: bool = False) -> np.ndarray:
        """Return a BGR photo whose correct verdict is `verdict`, which may be any but `unreadable`."""
        photo = self.photo
        if verdict == "no_face":
            photo = cv2.resize(photo[300:, 200:], photo.shape[:2])
        elif verdict != "none":
            mask_position = "over_nose" if verdict == "mask" else "under_nose"
            photo = draw_mask(photo, self.face.landmarks[0], mask_position, rng)
        matrix = compute_crop_transform(self.face.boxes[0], HEIGHT, rng.uniform(2, 3.2), rng.uniform(-8, 8))
        matrix[:, 2] += rng.uniform((20, -60), (140, 40))
        warped_photo = cv2.warpAffine(photo, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)
        return cv2.convertScaleAbs(warped_photo, alpha=0.3 if dark else rng.uniform(0.8, 1.1))


def write_delivery(delivery_directory: Path, day: date, passengers: pd.DataFrame, rng: np.random.Generator) -> None:
    """Write a photo and a row for each of `passengers`: hour, vehicle, line, position, verdict and quality."""
    (delivery_directory / "photos").mkdir(parents=True, exist_ok=True)
    portrait = Portrait()
    event_ids = range(1, len(passengers) + 1)
    photo_paths = [f"photos/{event_id}.jpg" for event_id in event_ids]
    for photo_path, verdict, quality in zip(photo_paths, passengers["verdict"], passengers["quality"], strict=True):
        cv2.imwrite(
            str(delivery_directory / photo_path), portrait.render_turnstile_photo(verdict, rng, dark=quality == "dark")
        )
    seconds = passengers["hour"] * 3600 + rng.integers(3600, size=len(passengers))
    captures = passengers.assign(
        event=event_ids, time=pd.Timestamp(day) + pd.to_timedelta(seconds, "s"), photo=photo_paths
    )
    columns = ["event", "time", "vehicle", "line", "latitude", "longitude", "photo"]
    captures[columns].to_csv(delivery_directory / "captures.csv", index=False)


def check_models(models: ModelRegistry) -> None:
    """Raise InferenceError unless `models` classify a masked and an unmasked portrait correctly."""
    portrait, rng = Portrait(), np.random.default_rng(0)
    expected_verdicts = ["mask", "none"]
    photos = [portrait.render_turnstile_photo(verdict, rng) for verdict in expected_verdicts]
    events = [[cv2.imencode(".jpg", photo)[1].tobytes()] for photo in photos]
    actual_verdicts = [prediction.verdict for prediction in classify_events(events, models, PROFILES["accurate"])]
    if actual_verdicts != expected_verdicts:
        raise InferenceError(
            f"The models in {models.directory} failed the self-test: expected the verdicts "
            f"{' and '.join(expected_verdicts)}, got {' and '.join(actual_verdicts)}."
        )
