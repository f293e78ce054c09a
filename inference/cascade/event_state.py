"""One event on its way through the cascade: its photos, decoded on demand, and the faces found in them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from inference.cascade.camera_profile import CameraProfile
from inference.cascade.score_fusion import FacePrediction, fuse_probabilities, select_passenger_predictions
from inference.cascade.views import View, compute_decode_side, warp_photo
from inference.imaging.image_decoding import decode_valid_images
from inference.imaging.preprocessing import ImagePreprocessor

# A face with a lower score or size is not clear: the passenger may be in another photo.
MIN_CLEAR_SCORE = 0.3
MIN_CLEAR_SIZE = 0.15  # in frame units
MIN_CLEAR_SIZE_RATIO = 0.75  # of the lower bound of the camera's face size range, where that is smaller


class EventState:
    def __init__(self, encoded_images: Iterable[bytes], camera: CameraProfile) -> None:
        self.camera = camera
        self.views: list[View] = []
        self.predictions: list[FacePrediction] = []
        self.last_encoded_image = b""
        self._encoded_images = iter(encoded_images)
        self._min_clear_size = MIN_CLEAR_SIZE
        if camera.face_size_range:
            self._min_clear_size = min(MIN_CLEAR_SIZE, MIN_CLEAR_SIZE_RATIO * camera.face_size_range[0])

    def read_images(self) -> Iterator[bytes]:
        """Yield the photos that have not been read yet."""
        for encoded_image in self._encoded_images:
            self.last_encoded_image = encoded_image
            yield encoded_image

    def get_passenger_predictions(self) -> list[FacePrediction]:
        return select_passenger_predictions(self.predictions)

    def get_clear_predictions(self) -> list[FacePrediction]:
        return [
            prediction
            for prediction in self.get_passenger_predictions()
            if prediction.score >= MIN_CLEAR_SCORE and prediction.size >= self._min_clear_size
        ]

    def is_confident(self, threshold: float) -> bool:
        clear_predictions = self.get_clear_predictions()
        if not clear_predictions:
            return False
        if clear_predictions[0].is_monochrome:
            threshold = max(threshold, clear_predictions[0].parameters.monochrome_confidence_threshold)
        return bool(fuse_probabilities(clear_predictions).max() >= threshold)

    def select_for_expert(self, max_expert_calls: int) -> list[FacePrediction]:
        """Return the clear predictions that the large classifier has not seen, within this event's budget."""
        call_count = sum(prediction.has_expert_prediction for prediction in self.predictions)
        unseen = [prediction for prediction in self.get_clear_predictions() if not prediction.has_expert_prediction]
        return unseen[: max(0, max_expert_calls - call_count)]


def upload_view(view: View, preprocessor: ImagePreprocessor) -> View:
    """Move the pixels of a view that was warped on the CPU to the device of `preprocessor`."""
    return replace(view, pixels=preprocessor.from_host_array(view.pixels))


def decode_next_views(
    states: Sequence[EventState], preprocessor: ImagePreprocessor
) -> Iterator[tuple[EventState, View]]:
    """Yield `(state, view)` for each of `states` that has another decodable photo, and append the view to the state."""
    plain_states = [state for state in states if not state.camera.needs_warp]
    photos = preprocessor.decode_next_images([state.read_images() for state in plain_states])
    for state, photo in zip(plain_states, photos, strict=True):
        if photo is not None:
            state.views.append(View.from_photo(photo, state.camera, state.last_encoded_image))
            yield state, state.views[-1]
    for state in states:
        if state.camera.needs_warp:
            photo = next(decode_valid_images(state.read_images(), compute_decode_side(state.camera)), None)
            if photo is not None:
                state.views.append(upload_view(warp_photo(photo, state.camera, state.last_encoded_image), preprocessor))
                yield state, state.views[-1]
