"""The cascade: cheap stages first, and expensive ones only for uncertain events.

A detector and a classifier see one photo of an event. If both are confident of a clear face, the event is done. An
uncertain clear face goes to the large classifier. Otherwise the next photo is decoded, and after the last one come the
fallback searches. All events of a batch pass through each stage together, so that the networks get batches.

Routing is by the classifier's confidence, which predicted its errors with an AUC of 0.87. The face count and the edge
density (Sethi et al. 2021) gave 0.51 and 0.55.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, tee

import numpy as np

from core.enums import MASK_CLASSES, Verdict
from inference.cascade.camera_profile import CameraProfile, Region
from inference.cascade.event_state import EventState, decode_next_views, upload_view
from inference.cascade.face_classification import DetectedFace, apply_baseline_classifier, apply_expert, classify_faces
from inference.cascade.score_fusion import FacePrediction, fuse_probabilities, rank_by_nearness
from inference.cascade.views import View, compute_decode_side, warp_photo
from inference.detections import Detections
from inference.detectors.one_stage import OneStageDetector
from inference.imaging.image_decoding import EVENT_IMAGE_SIDE, decode_image
from inference.imaging.quality import THUMBNAIL_SIZE, classify_quality
from inference.predictions import EventPrediction
from inference.profiles import Profile
from inference.runtime.manifest import ProfileThresholds
from inference.runtime.model_registry import ModelRegistry

MIN_SCORE = 0.25  # low, because the classifiers verify each detection
FALLBACK_MIN_SCORE = 0.4  # higher, because each further search adds false positives
ROTATED_MIN_SCORE = 0.6
# Longer sides of the detector's input, in pixels. At 96, the first search needs more photos and saves little.
DEFAULT_INPUT_SIZE, MIN_INPUT_SIZE, MAX_INPUT_SIZE = 128, 96, 384
TARGET_FACE_PIXELS = 30  # the size of a camera's typical face in that input
FAR_SCALE, NEAR_SCALE = 1.75, 0.75  # multiply the input size in the fallback searches
MIN_FALLBACK_SIZE_RATIO = 0.5  # of the lower bound of the camera's face size range; a smaller face is a bystander's
MAX_CANDIDATES = 2  # detections of one view that may be classified
MAX_REJECTED_PROBABILITY = 0.2  # below this face probability, the view's next detection is classified
MAX_ZOOMED_SIZE = 0.15  # in frame units; a smaller face from a fallback search is decoded again at a higher resolution
ZOOM_REGION_RATIO = 3.5  # the side of the region decoded then, in face sizes

type EventView = tuple[EventState, View]


def compute_input_size(view: View) -> int:
    """Return the longer side of the detector's input at which the typical face of `view` is easiest to detect."""
    if not view.camera.needs_warp or view.camera.typical_face_size is None:
        return DEFAULT_INPUT_SIZE
    input_size = TARGET_FACE_PIXELS * view.extent / view.camera.typical_face_size
    return min(MAX_INPUT_SIZE, max(MIN_INPUT_SIZE, 32 * round(input_size / 32)))


@dataclass(frozen=True)
class Cascade:
    models: ModelRegistry
    profile: Profile

    def classify_events(
        self, events: Sequence[Iterable[bytes]], cameras: Sequence[CameraProfile]
    ) -> list[EventPrediction]:
        states = [EventState(images, camera) for images, camera in zip(events, cameras, strict=True)]
        self._search_photos_in_order(states)
        self._search_other_scales([state for state in states if state.views and not state.get_clear_predictions()])
        self._search_other_rotations(
            [state for state in states if state.views and not state.get_passenger_predictions()]
        )
        if self.profile.classifier:
            predictions = [prediction for state in states for prediction in state.get_passenger_predictions()]
            apply_baseline_classifier(predictions, self.models.get_classifier(self.profile.classifier))
        return self._build_event_predictions(states)

    @cached_property
    def _thresholds(self) -> ProfileThresholds:
        return self.models.get_thresholds(self.profile)

    @cached_property
    def _first_stage_names(self) -> list[str]:
        return self.models.get_first_stage_names(self.profile)

    @cached_property
    def _first_detector(self) -> OneStageDetector:
        return self.models.fast_detector if "scout" in self._first_stage_names else self.models.one_stage_detector

    def _search_photos_in_order(self, states: list[EventState]) -> None:
        """Decode and search each event's next photo, until it is confident or has no more."""
        use_fast_classifier = "glimpse" in self._first_stage_names
        while states:
            event_views, decoded = tee(decode_next_views(states, self.models.preprocessor))
            self._search_views(event_views, self._first_detector, MIN_SCORE, use_fast_classifier=use_fast_classifier)
            states = self._resolve_uncertain([state for state, _ in decoded])

    def _resolve_uncertain(self, states: list[EventState]) -> list[EventState]:
        """Send uncertain events' clear faces to the large classifier. Return the events that stay uncertain."""
        states = [state for state in states if not state.is_confident(self._thresholds.confidence_threshold)]
        max_calls = self._thresholds.max_expert_calls
        apply_expert([face for state in states for face in state.select_for_expert(max_calls)], self.models)
        return [state for state in states if not state.is_confident(self._thresholds.expert_confidence_threshold)]

    def _search_other_scales(self, states: list[EventState]) -> None:
        """Search events that have no clear face with the full detector, for far and very near faces too."""
        detector = self.models.one_stage_detector
        profiled_views = [(state, view) for state in states for view in _list_profiled_views(state)]
        self._search_views(profiled_views, detector, MIN_SCORE)
        far_views = [(state, view) for state in states for view in self._list_far_views(state)]
        self._search_views(far_views, detector, FALLBACK_MIN_SCORE, FAR_SCALE)
        self._search_views([(state, state.views[0]) for state in states], detector, FALLBACK_MIN_SCORE, NEAR_SCALE)
        self._search_views(self._zoom_small_faces(states), detector, MIN_SCORE)
        self._verify_passengers(states)

    def _list_far_views(self, state: EventState) -> list[View]:
        """Return the views to search for far faces: all for an unknown camera, and none if it has its own profile.

        A camera seldom differs from its shared profile, so one whole photo is searched, or all if one shows a face.
        """
        camera, has_passenger = state.camera, bool(state.get_passenger_predictions())
        if not camera.is_shared:
            return [] if camera.face_size_range else state.views
        if camera.region is None:
            return state.views if has_passenger else state.views[:1]
        if has_passenger:
            return []
        encoded_image = state.views[0].encoded_image
        photo, _ = decode_image(encoded_image, compute_decode_side(camera))
        return [upload_view(View.from_photo(photo, encoded_image=encoded_image), self.models.preprocessor)]

    def _zoom_small_faces(self, states: list[EventState]) -> Iterator[EventView]:
        """Replace each event's predictions, if its passenger is small, with views of the best two at full size."""
        for state in states:
            passengers = state.get_passenger_predictions()
            if passengers and passengers[0].size < MAX_ZOOMED_SIZE and state.camera.region is None:
                state.predictions = []
                for prediction in passengers[:2]:
                    yield state, upload_view(_decode_face_region(prediction), self.models.preprocessor)

    def _search_other_rotations(self, states: list[EventState]) -> None:
        """Search events with no face at right angles: the camera may be unknown, or remounted during the day."""
        event_views = []
        for state in states:
            encoded_image = state.views[0].encoded_image
            photo, _ = decode_image(encoded_image, EVENT_IMAGE_SIDE)
            for rotation_degrees in (0, 90, 180, 270):
                if rotation_degrees or state.camera.needs_warp:
                    camera = CameraProfile(rotation_degrees, static_faces=state.camera.static_faces)
                    view = warp_photo(photo, camera, encoded_image)
                    event_views.append((state, upload_view(view, self.models.preprocessor)))
        self._search_views(event_views, self._first_detector, ROTATED_MIN_SCORE)
        self._verify_passengers(states)

    def _verify_passengers(self, states: list[EventState]) -> None:
        """Send each event's best face to the large classifier; and the next best, if that one is rejected."""
        for _ in range(self._thresholds.max_expert_calls):
            best_faces = [face for state in states for face in state.get_passenger_predictions()[:1]]
            apply_expert([face for face in best_faces if not face.has_expert_prediction], self.models)

    def _search_views(
        self,
        event_views: Iterable[EventView],
        detector: OneStageDetector,
        min_score: float,
        scale: float = 1,
        *,
        use_fast_classifier: bool = False,
    ) -> None:
        """Detect and classify the nearest face of each view, and append the prediction to its event.

        A false detection, such as a lamp's hot spot or a rucksack, can be larger than the passenger's face.
        """
        event_views, detector_views = tee(event_views)
        inputs = ((view.pixels, round(compute_input_size(view) * scale)) for _, view in detector_views)
        all_detections = detector.detect_at_scales(inputs, min_score)
        candidates = [
            (state, _list_candidate_faces(state.camera, view, detections))
            for (state, view), detections in zip(event_views, all_detections, strict=True)
        ]
        for rank in range(MAX_CANDIDATES):
            candidates = [(state, faces) for state, faces in candidates if len(faces) > rank]
            ranked_faces = [faces[rank] for _, faces in candidates]
            predictions = classify_faces(ranked_faces, self.models, use_fast_classifier=use_fast_classifier)
            for (state, _), prediction in zip(candidates, predictions, strict=True):
                state.predictions.append(prediction)
            is_rejected = [prediction.face_probability < MAX_REJECTED_PROBABILITY for prediction in predictions]
            candidates = list(compress(candidates, is_rejected))

    def _build_event_predictions(self, states: list[EventState]) -> list[EventPrediction]:
        """Fuse each event's predictions. Its quality is that of the passenger's best photo, or else of the first."""
        preprocessor = self.models.preprocessor
        passengers = {state: state.get_passenger_predictions() for state in states if state.views}
        views = (_find_quality_view(state, predictions) for state, predictions in passengers.items())
        thumbnails = preprocessor.to_host_arrays(preprocessor.resize_image(v.pixels, THUMBNAIL_SIZE) for v in views)
        qualities = dict(zip(passengers, map(classify_quality, thumbnails), strict=True))
        return [
            _fuse_event(passengers[state], qualities[state])
            if state.views
            else EventPrediction(Verdict.UNREADABLE.value)
            for state in states
        ]


def _list_profiled_views(state: EventState) -> list[View]:
    """Return the views to search at the scale of the camera's profile. The far search covers shared near faces."""
    camera = state.camera
    return state.views if camera.region or (camera.face_size_range and not camera.is_shared) else []


def _list_candidate_faces(camera: CameraProfile, view: View, detections: Detections) -> list[DetectedFace]:
    """Return the detections that may be the passenger, nearest first: neither static faces nor distant bystanders."""
    detections = view.drop_static_faces(detections)
    min_size = 0.0
    if camera.face_size_range and not camera.is_shared:
        min_size = MIN_FALLBACK_SIZE_RATIO * camera.face_size_range[0]
    sizes = (detections.sizes * view.pixel_size).tolist()
    indices = [index for index in rank_by_nearness(detections) if sizes[index] >= min_size]
    return [DetectedFace(view, detections.boxes[index], float(detections.scores[index])) for index in indices]


def _decode_face_region(prediction: FacePrediction) -> View:
    """Decode the source photo of `prediction` again, and return the region around its face."""
    view = prediction.view
    x, y = view.compute_corrected_centres(prediction.box[None])[0].tolist()
    radius = ZOOM_REGION_RATIO * prediction.size / 2
    region = Region(x - radius, y - radius, x + radius, y + radius)
    camera = replace(view.camera, region=region, face_size_range=(prediction.size, prediction.size))
    photo, _ = decode_image(view.encoded_image, compute_decode_side(camera))
    return warp_photo(photo, camera, view.encoded_image)


def _find_quality_view(state: EventState, passengers: list[FacePrediction]) -> View:
    """Return the event's own view of the photo that shows the passenger best, never a zoomed or rotated one."""
    if not passengers:
        return state.views[0]
    return next(view for view in state.views if view.encoded_image is passengers[0].view.encoded_image)


def _fuse_event(passengers: list[FacePrediction], quality: str) -> EventPrediction:
    if not passengers:
        return EventPrediction(Verdict.NO_FACE.value, quality)
    probabilities, parameters = fuse_probabilities(passengers), passengers[0].parameters
    confidence = np.interp(probabilities.max(), parameters.calibration_probabilities, parameters.calibration_accuracies)
    mask_probability = probabilities[0] / probabilities.sum()
    return EventPrediction(MASK_CLASSES[probabilities.argmax()], quality, float(confidence), float(mask_probability))
