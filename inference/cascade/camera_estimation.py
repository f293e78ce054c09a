"""Estimate a camera's profile from a sample of its events. It uses positions and sizes alone, never appearance."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from inference.cascade.camera_profile import MIN_NEAR_FACE_SIZE, UNKNOWN_CAMERA, CameraProfile, Region
from inference.cascade.face_classification import DetectedFace, apply_expert, classify_faces
from inference.cascade.score_fusion import FacePrediction, fuse_probabilities
from inference.cascade.static_faces import FaceSample, find_static_faces
from inference.cascade.views import View, compute_corrected_bounds, warp_photo
from inference.detections import Detections, apply_nms, concatenate_detections
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, decode_valid_images
from inference.runtime.model_registry import ModelRegistry

SCREENING_SAMPLE_SIZE, SCREENING_ROUNDS = 6, 2  # photos added in each attempt to recognise an ordinary camera
GEOMETRY_SAMPLE_SIZE = 12
SCREENING_INPUT_SIZE, SCREENING_MIN_SCORE, SCREENING_MIN_SHARE = 160, 0.5, 2 / 3
INPUT_SIZES = (128, 320)  # of the detector, for near and far faces
MIN_SCORE = 0.3
GOOD_SCORE = 0.6  # a mean score at which no other right angle needs to be tried
MIN_SCORE_GAIN = 0.05  # a rotation must raise the mean score by this much
MIN_DETECTED_SHARE = 1 / 3  # of the photos, for a correction to be considered
MIN_ROLL_DEGREES = 8  # of the median landmarks, which underestimate a tilt
TILTS_DEGREES = (20, 35, 50)
FACE_ASPECT = 0.78  # the median width over height of undistorted faces' boxes
MAX_ASPECT_ERROR = 0.14
ASPECT_RATIOS = (1.4, 2.0, 2.7)  # half-height video fields give 2; 4:3 stored as 16:9 gives 1.33
MIN_FACE_COUNT = 6  # with fewer passengers in the sample, their sizes and positions stay unknown
REGION_MARGIN = 1.75  # around the outermost passengers' centres, in their largest size
MIN_SHARED_NEAR_SHARE = 0.85  # of the photos; with fewer near faces, the others are searched for far ones
MIN_SHARED_FACE_SHARE = 0.7  # of the photos, which must show a passenger for their cameras to share a profile
MAX_SHARED_SIZE_RATIO = 2.5  # of the bounds of a shared face size range; a single camera's is about 2
MIN_CONFIDENT_SHARE, CONFIDENT_PROBABILITY = 0.4, 0.75  # of the sampled faces, for a camera to be classifiable


class GeometryFit(NamedTuple):
    """How well the detector does on the sample under one correction."""

    camera: CameraProfile
    mean_score: float  # of each photo's best detection; 0 where there is none
    faces: Detections  # those best detections


def estimate_camera_profile(encoded_images: Iterable[bytes], models: ModelRegistry) -> CameraProfile:
    """Return the profile of the camera that took `encoded_images`, one photo for each sampled event.

    An ordinary camera is recognised from the first SCREENING_SAMPLE_SIZE photos, and the others are never read.
    """
    photo_iterator = decode_valid_images(encoded_images, EVENT_IMAGE_SIDE)
    photos: list[np.ndarray] = []
    for _ in range(SCREENING_ROUNDS):
        photos += islice(photo_iterator, SCREENING_SAMPLE_SIZE)
        if len(photos) < SCREENING_SAMPLE_SIZE:
            return UNKNOWN_CAMERA
        if camera := _screen_camera(photos, models, SCREENING_MIN_SHARE):
            return camera
    photos += photo_iterator
    camera = _estimate_geometry(photos[:GEOMETRY_SAMPLE_SIZE], models)
    camera, passengers = _locate_passengers(photos, camera, models)
    return replace(camera, is_classifiable=len(passengers) < MIN_FACE_COUNT or _is_classifiable(passengers, models))


def estimate_shared_profile(encoded_images: Iterable[bytes], models: ModelRegistry) -> CameraProfile:
    """Return the face sizes and the region that the cameras of `encoded_images` have in common, if they are alike.

    Cameras that differ, or that show a static face, give UNKNOWN_CAMERA. No rotation or aspect ratio is shared.
    """
    photos = list(decode_valid_images(encoded_images, EVENT_IMAGE_SIDE))
    if len(photos) < MIN_FACE_COUNT:
        return UNKNOWN_CAMERA
    camera = _screen_camera(photos, models, MIN_SHARED_NEAR_SHARE)
    if camera is None:
        camera, passengers = _locate_passengers(photos, UNKNOWN_CAMERA, models)
        if len(passengers) < MIN_SHARED_FACE_SHARE * len(photos):
            return UNKNOWN_CAMERA
    sizes = camera.face_size_range
    is_alike = sizes and sizes[1] <= MAX_SHARED_SIZE_RATIO * sizes[0] and not camera.static_faces
    return replace(camera, is_shared=True) if is_alike else UNKNOWN_CAMERA


def _screen_camera(photos: list[np.ndarray], models: ModelRegistry, min_share: float) -> CameraProfile | None:
    """Return a profile with no corrections if `min_share` of `photos` show one upright, near, classifiable face."""
    detector = models.fast_detector
    all_detections = detector.detect_at_scale(photos, SCREENING_INPUT_SIZE, MIN_SCORE)
    if sum(len(detections) > 1 for detections in all_detections) > len(photos) / 3:
        return None
    pairs = zip(photos, all_detections, strict=True)
    pairs_with_face = [
        (photo, found[:1]) for photo, found in pairs if len(found) and found.scores[0] >= SCREENING_MIN_SCORE
    ]
    if len(pairs_with_face) < min_share * len(photos):
        return None
    faces = concatenate_detections([face for _, face in pairs_with_face])
    inverted = detector.detect_at_scale(
        [cv2.flip(photo, -1) for photo, _ in pairs_with_face], SCREENING_INPUT_SIZE, MIN_SCORE
    )
    if sum(detections.scores.max(initial=0) for detections in inverted) > faces.scores.sum():
        return None
    sizes = faces.sizes / [max(photo.shape) for photo, _ in pairs_with_face]
    is_upright = abs(_compute_median_roll(faces)) < MIN_ROLL_DEGREES
    is_undistorted = abs(_compute_aspect_error(faces)) <= MAX_ASPECT_ERROR
    if not (is_upright and is_undistorted and np.median(sizes) >= MIN_NEAR_FACE_SIZE):
        return None
    passengers = [
        DetectedFace(View.from_photo(photo), face.boxes[0], float(face.scores[0])) for photo, face in pairs_with_face
    ]
    if not _is_classifiable(classify_faces(passengers, models), models):
        return None
    return CameraProfile(face_size_range=_compute_size_range(np.append(sizes, MIN_NEAR_FACE_SIZE)))


def _compute_median_roll(faces: Detections) -> float:
    """Return the median clockwise angle, in degrees, of the line between the eyes."""
    eye_vectors = faces.landmarks[:, 1] - faces.landmarks[:, 0]
    return float(np.degrees(np.median(np.arctan2(eye_vectors[:, 1], eye_vectors[:, 0]))))


def _compute_aspect_error(faces: Detections) -> float:
    """Return the log ratio of the median box's aspect to an undistorted face's. Positive means too wide."""
    return math.log(np.median(faces.boxes[:, 2] / faces.boxes[:, 3]) / FACE_ASPECT)


def _compute_size_range(sizes: np.ndarray) -> tuple[float, float]:
    lower, upper = np.percentile(sizes, (10, 90)).round(3).tolist()
    return lower, upper


def _detect_faces(views: list[View], models: ModelRegistry) -> list[Detections]:
    """Return each view's near and far faces, by descending score."""
    pixels = [view.pixels for view in views]
    by_scale = [models.one_stage_detector.detect_at_scale(pixels, size, MIN_SCORE) for size in INPUT_SIZES]
    return [apply_nms(concatenate_detections(detections)) for detections in zip(*by_scale, strict=True)]


def _fit_geometry(photos: list[np.ndarray], camera: CameraProfile, models: ModelRegistry) -> GeometryFit:
    all_detections = _detect_faces([warp_photo(photo, camera) for photo in photos], models)
    faces = concatenate_detections([detections[:1] for detections in all_detections])
    return GeometryFit(camera, float(faces.scores.sum()) / len(photos), faces)


def _estimate_geometry(photos: list[np.ndarray], models: ModelRegistry) -> CameraProfile:
    """Choose the right angle and the tilt by detector score, and the aspect ratio by the shape of the boxes."""

    def fit_candidates(cameras: Iterable[CameraProfile]) -> list[GeometryFit]:
        fits = [_fit_geometry(photos, camera, models) for camera in cameras]
        return [fit for fit in fits if len(fit.faces) >= MIN_DETECTED_SHARE * len(photos)]

    def choose_rotation(fit: GeometryFit, offsets_degrees: Iterable[int]) -> GeometryFit:
        angles = [(fit.camera.rotation_degrees + offset) % 360 for offset in offsets_degrees]
        fits = fit_candidates(replace(fit.camera, rotation_degrees=angle) for angle in angles)
        better_fits = [other for other in fits if other.mean_score > fit.mean_score + MIN_SCORE_GAIN]
        return max(better_fits, key=lambda other: other.mean_score, default=fit)

    fit = _fit_geometry(photos, UNKNOWN_CAMERA, models)
    fit = choose_rotation(fit, (180,) if fit.mean_score >= GOOD_SCORE else (90, 180, 270))
    if not len(fit.faces):
        return fit.camera
    if abs(roll_degrees := _compute_median_roll(fit.faces)) >= MIN_ROLL_DEGREES:
        fit = choose_rotation(fit, [int(math.copysign(tilt, roll_degrees)) for tilt in TILTS_DEGREES])
    if abs(aspect_error := _compute_aspect_error(fit.faces)) > MAX_ASPECT_ERROR:
        is_sideways = round(fit.camera.rotation_degrees / 90) % 2 == 1
        exponent = -1 if (aspect_error > 0) != is_sideways else 1
        fits = fit_candidates(
            replace(fit.camera, aspect_correction=round(ratio**exponent, 2)) for ratio in ASPECT_RATIOS
        )
        plausible_fits = [other for other in fits if other.mean_score > fit.mean_score - MIN_SCORE_GAIN / 2]
        fit = min([fit, *plausible_fits], key=lambda other: abs(_compute_aspect_error(other.faces)))
    return fit.camera


def _locate_passengers(
    photos: list[np.ndarray], camera: CameraProfile, models: ModelRegistry
) -> tuple[CameraProfile, list[FacePrediction]]:
    """Return `camera` with the static faces, the passengers' size range and their region; and those passengers."""
    views = [warp_photo(photo, camera) for photo in photos]
    detected_faces = [
        DetectedFace(view, box, float(score))
        for view, detections in zip(views, _detect_faces(views, models), strict=True)
        for box, score in zip(detections.boxes, detections.scores, strict=True)
    ]
    faces = [face for face in classify_faces(detected_faces, models) if face.face_probability > 0.5]
    sample = FaceSample(
        photo_indices=np.array([views.index(face.view) for face in faces], int),
        centres=np.array([face.view.compute_uncorrected_centres(face.box[None]) for face in faces]).reshape(-1, 2),
        sizes=np.array([face.size for face in faces]),
    )
    static_faces, is_moving = find_static_faces(sample, len(photos))
    camera = replace(camera, static_faces=static_faces)
    moving_faces = sorted((face for face, keep in zip(faces, is_moving, strict=True) if keep), key=lambda f: f.size)
    passengers = list({face.view: face for face in moving_faces}.values())  # the largest of each photo
    if len(passengers) < MIN_FACE_COUNT:
        return camera, passengers
    sizes = np.array([passenger.size for passenger in passengers])
    camera = replace(camera, face_size_range=_compute_size_range(sizes))
    if np.median(sizes) < MIN_NEAR_FACE_SIZE:
        camera = replace(camera, region=_compute_region(passengers, compute_corrected_bounds(camera, photos[0].shape)))
    return camera, passengers


def _compute_region(passengers: Sequence[FacePrediction], bounds: Region) -> Region:
    """Return the rectangle around `passengers`, with a margin, clipped to `bounds`."""
    centres = np.concatenate([face.view.compute_corrected_centres(face.box[None]) for face in passengers])
    margin = REGION_MARGIN * np.percentile([face.size for face in passengers], 90)
    top_left = np.maximum(centres.min(axis=0) - margin, bounds[:2])
    bottom_right = np.minimum(centres.max(axis=0) + margin, bounds[2:])
    return Region(*np.concatenate([top_left, bottom_right]).round(3).tolist())


def _is_classifiable(passengers: list[FacePrediction], models: ModelRegistry) -> bool:
    """Return whether the classifiers, the large one included if needed, are confident of enough `passengers`."""

    def list_uncertain() -> list[FacePrediction]:
        return [face for face in passengers if fuse_probabilities([face]).max() < CONFIDENT_PROBABILITY]

    max_uncertain_count = math.floor((1 - MIN_CONFIDENT_SHARE) * len(passengers))
    if len(list_uncertain()) > max_uncertain_count:
        apply_expert(list_uncertain(), models)
    return len(list_uncertain()) <= max_uncertain_count
