"""Camera profiles, estimated from photos of a public-domain portrait through simulated cameras."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.cascade.camera_estimation import estimate_camera_profile, estimate_shared_profile
from inference.cascade.camera_profile import UNKNOWN_CAMERA, CameraProfile, Region
from inference.cascade.static_faces import FaceSample, find_static_faces
from inference.cascade.views import warp_photo
from inference.event_classification import classify_events
from inference.profiles import DEFAULT_PROFILE
from inference.runtime.model_registry import ModelRegistry
from tests.fixtures.cameras import LABELS, render_camera_photos

MODELS = ModelRegistry()


def estimate_and_classify(camera_name):
    images = render_camera_photos(camera_name)
    camera = estimate_camera_profile(images, MODELS)
    predictions = classify_events([[image] for image in images], MODELS, DEFAULT_PROFILE, [camera] * len(images))
    return camera, [prediction.verdict for prediction in predictions]


def test_ordinary_camera_is_recognised_from_six_photos():
    images = iter(render_camera_photos("plain"))
    assert not estimate_camera_profile(images, MODELS).is_unusual
    assert len(list(images)) == len(LABELS) - 6


@pytest.mark.parametrize(("camera_name", "expected_degrees"), [("sideways", 90), ("inverted", 180), ("tilted", 325)])
def test_rotation_is_estimated_and_corrected(camera_name, expected_degrees):
    camera, verdicts = estimate_and_classify(camera_name)
    assert camera.rotation_degrees == pytest.approx(expected_degrees, abs=15)
    assert verdicts == LABELS


def test_half_height_frames_are_stretched_back():
    camera, verdicts = estimate_and_classify("half_height")
    assert camera.aspect_correction == pytest.approx(0.5, abs=0.25)
    assert verdicts == LABELS


def test_distant_camera_gets_region_and_small_size_range():
    camera, verdicts = estimate_and_classify("distant")
    assert camera.region.left > -0.2  # the left 40% of the frame is padding
    assert camera.face_size_range[1] < 0.13
    assert verdicts == LABELS


def test_conductor_larger_than_passengers_is_ignored():
    camera, verdicts = estimate_and_classify("conductor")
    assert len(camera.static_faces) == 1
    assert verdicts == LABELS


@pytest.mark.parametrize(("shared_name", "has_region"), [("plain", False), ("distant", True)])
def test_shared_profile_also_serves_a_camera_that_differs_from_it(shared_name, has_region):
    camera = estimate_shared_profile(render_camera_photos(shared_name), MODELS)
    assert (camera.is_shared, camera.is_unusual, bool(camera.region)) == (True, False, has_region)
    for camera_name in ("plain", "distant", "distant_left"):
        events = [[image] for image in render_camera_photos(camera_name)[:6]]
        predictions = classify_events(events, MODELS, DEFAULT_PROFILE, [camera] * len(events))
        assert [prediction.verdict for prediction in predictions] == LABELS[:6], camera_name


@pytest.mark.parametrize("camera_names", [("plain", "distant"), ("conductor", "conductor")])
def test_cameras_that_differ_or_show_a_static_face_share_no_profile(camera_names):
    first_images, second_images = map(render_camera_photos, camera_names)
    assert estimate_shared_profile(first_images[:9] + second_images[9:], MODELS) == UNKNOWN_CAMERA


def test_camera_is_unclassifiable_if_both_classifiers_are_uncertain():
    models = ModelRegistry()
    for name in ("classifier", "expert"):
        models.get_classifier(name).predict_probabilities = lambda faces: np.tile([0.4, 0.2, 0.4, 0], (len(faces), 1))
    assert not estimate_camera_profile(render_camera_photos("plain"), models).is_classifiable


def test_one_face_at_a_fixed_position_is_not_static():
    sample = FaceSample(np.arange(24), np.zeros((24, 2)), np.full(24, 0.2))
    assert find_static_faces(sample, 24)[0] == ()


def test_only_the_more_rigid_of_two_recurring_faces_is_static():
    driver_centres = np.random.default_rng(0).normal(0, 0.01, (24, 2))
    centres = np.concatenate([driver_centres, np.full((24, 2), 0.3)])
    static_faces, is_moving = find_static_faces(FaceSample(np.tile(np.arange(24), 2), centres, np.full(48, 0.2)), 24)
    assert static_faces == ((0.3, 0.3, 0.2),)
    assert is_moving.tolist() == [True] * 24 + [False] * 24


def test_passengers_with_a_queue_behind_them_are_not_static():
    rng = np.random.default_rng(0)
    centres = np.concatenate([rng.normal(0, 0.025, (24, 2)), rng.uniform(0.15, 0.45, (24, 2))])
    sample = FaceSample(np.tile(np.arange(24), 2), centres, np.repeat([0.25, 0.1], 24))
    assert find_static_faces(sample, 24)[0] == ()


def test_right_angle_warp_equals_opencv_rotation():
    photo = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    expected = cv2.rotate(photo, cv2.ROTATE_90_COUNTERCLOCKWISE)
    assert np.array_equal(warp_photo(photo, CameraProfile(rotation_degrees=90)).pixels, expected)


@given(st.integers(0, 359), st.sampled_from([0.5, 1.0, 1.4]), st.sampled_from([None, Region(-0.4, -0.4, 0.4, 0.4)]))
def test_view_coordinates_map_back_to_the_stored_photo(rotation_degrees, aspect_correction, region):
    photo = np.zeros((240, 320, 3), np.uint8)
    photo[130:150, 190:210] = 255  # centred 40 px right of and 20 px below the photo's centre
    view = warp_photo(photo, CameraProfile(rotation_degrees, aspect_correction, region))
    box = np.array(cv2.boundingRect(view.pixels[..., 0]), float)
    assert view.compute_uncorrected_centres(box[None])[0] * 320 == pytest.approx((40, 20), abs=1.5)
