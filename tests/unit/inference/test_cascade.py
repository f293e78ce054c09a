"""The cascade on single events, from an unknown camera."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demo.photos import Portrait
from etl.audit.labels import read_labels
from inference.cascade.face_classification import DetectedFace, classify_faces
from inference.cascade.views import View
from inference.detections import Detections
from inference.event_classification import classify_events
from inference.imaging.image_decoding import decode_image
from inference.profiles import DEFAULT_PROFILE, PROFILES
from inference.runtime.model_registry import ModelRegistry

MODELS = ModelRegistry()


def encode_jpeg(photo):
    return cv2.imencode(".jpg", photo)[1].tobytes()


def decode_full_size(data):
    return decode_image(data, 640)[0]


def get_verdicts(events, profile=DEFAULT_PROFILE, models=MODELS):
    return [prediction.verdict for prediction in classify_events(events, models, profile)]


@pytest.mark.parametrize("profile_name", ["default", "accurate", "paper"])
def test_profile_returns_every_verdict_that_it_has_a_class_for(photo_bytes, profile_name):
    profile = PROFILES[profile_name]
    events = [[photo_bytes["mask"]], [photo_bytes["none"]], [photo_bytes["no_face"]], [b"junk"], []]
    assert get_verdicts(events, profile) == ["mask", "none", "no_face", "unreadable", "unreadable"]
    assert (get_verdicts([[photo_bytes["incorrect"]]], profile) == ["incorrect"]) == (profile_name != "paper")


def test_photos_are_read_from_the_middle_outward_until_one_is_usable(photo_bytes):
    images = photo_bytes | {"empty": b"", "truncated": photo_bytes["none"][:100]}
    read_names = []

    def read_images(names):
        for name in names:
            read_names.append(name)
            yield images[name]

    event = ["mask", "truncated", "empty", "no_face", "none"]
    (prediction,) = classify_events([event], MODELS, DEFAULT_PROFILE, read_images=read_images)
    assert (prediction.verdict, read_names) == ("mask", ["empty", "truncated", "no_face", "mask"])


def test_verdict_is_of_nearest_face_despite_bystander(photo_bytes):
    passenger_photo, empty_photo = decode_full_size(photo_bytes["mask"]), decode_full_size(photo_bytes["no_face"])
    bystander = cv2.resize(decode_full_size(photo_bytes["none"]), (192, 144))
    passenger_photo[-144:, :192] = empty_photo[-144:, :192] = bystander
    events = [[encode_jpeg(passenger_photo)], [encode_jpeg(empty_photo), photo_bytes["mask"]]]
    assert get_verdicts(events) == ["mask", "mask"]


@pytest.mark.parametrize("scale", [0.425, 4.76])
def test_far_and_very_near_faces_are_classified(scale):
    matrix = np.array([[scale, 0, 320 - 224 * scale], [0, scale, 240 - 121 * scale]])
    assert get_verdicts([[encode_jpeg(cv2.warpAffine(Portrait().photo, matrix, (640, 480)))]]) == ["none"]


def test_low_quality_photos_are_classified_and_flagged(photo_bytes):
    photo = decode_full_size(photo_bytes["mask"])
    photo_by_quality = {
        "good": photo,
        "dark": photo // 5,
        "bright": cv2.convertScaleAbs(photo, alpha=0.25, beta=195),
        "blurred": cv2.blur(photo, (25, 3)),
    }
    predictions = classify_events(
        [[encode_jpeg(image)] for image in photo_by_quality.values()], MODELS, DEFAULT_PROFILE
    )
    assert [prediction[:2] for prediction in predictions] == [("mask", quality) for quality in photo_by_quality]


@settings(max_examples=8)
@given(st.lists(st.sampled_from(["mask", "incorrect", "none", "no_face"]), min_size=1, max_size=6))
def test_prediction_is_independent_of_other_events_in_batch(photo_bytes, labels):
    events = [[photo_bytes[label]] for label in labels]
    in_batch = classify_events(events, MODELS, PROFILES["accurate"])[-1]
    (alone,) = classify_events(events[-1:], MODELS, PROFILES["accurate"])
    assert in_batch == pytest.approx(alone, abs=1e-3)


@given(st.integers(1, 700), st.integers(1, 700))
def test_blank_photo_of_any_shape_has_no_face(width, height):
    assert get_verdicts([[encode_jpeg(np.full((height, width, 3), 120, np.uint8))]]) == ["no_face"]


def test_fallback_detector_searches_every_photo_when_first_stage_misses(photo_bytes):
    models = ModelRegistry()
    models.fast_detector.detect_at_scales = lambda inputs, _: [Detections.from_boxes([], []) for _ in inputs]
    event = [photo_bytes["no_face"], photo_bytes["mask"], photo_bytes["no_face"]]
    assert get_verdicts([event], models=models) == ["mask"]


def test_monochrome_faces_are_recognised_and_dark_colour_faces_are_not(photo_bytes):
    photo = decode_full_size(photo_bytes["none"])
    grey = cv2.cvtColor(photo[..., 2], cv2.COLOR_GRAY2BGR)
    (detections,) = MODELS.one_stage_detector.detect_faces([photo])
    photos = [decode_full_size(encode_jpeg(image)) for image in (photo, photo // 5, grey)]
    faces = [DetectedFace(View.from_photo(image), detections.boxes[0], 0.9) for image in photos]
    predictions = classify_faces(faces, MODELS, use_fast_classifier=True)
    assert [prediction.is_monochrome for prediction in predictions] == [False, False, True]
    (without_first_stage,) = classify_faces(faces[2:], MODELS)
    assert predictions[2].logits == pytest.approx(without_first_stage.logits)


def test_larger_false_detection_does_not_hide_passenger(photo_bytes):
    photo = np.roll(decode_full_size(photo_bytes["mask"]), -170, axis=1)
    photo[:, 300:] = 200
    models = ModelRegistry()
    (faces,) = models.one_stage_detector.detect_at_scale([photo], 320, 0.5)
    detections = Detections.from_boxes([(320, 60, 300, 360), faces.boxes[0]], [0.5, faces.scores[0]])
    scaled = replace(detections, boxes=detections.boxes / 2)  # the photo is decoded at half its size
    for detector in (models.fast_detector, models.one_stage_detector):
        detector.detect_at_scales = lambda inputs, _: [scaled for _ in inputs]
    assert get_verdicts([[encode_jpeg(photo)]], models=models) == ["mask"]


def test_hands_on_unmasked_faces_are_rarely_classified_as_mask(shared_directory):
    labels = read_labels([shared_directory / "photos/mafa"], "dev")
    largest_faces = labels.sort_values("w").drop_duplicates("file", keep="last")
    verdicts = get_verdicts([[path.read_bytes()] for path in largest_faces.query("occluder == 'body'")["path"]])
    assert len(verdicts) > 40
    assert verdicts.count("mask") <= 0.05 * len(verdicts)
