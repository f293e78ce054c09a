"""The networks of one model directory, each loaded on first use."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from core.enums import Verdict
from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.classifier import Classifier
from inference.detectors import Detector
from inference.detectors.dlib_cnn import DlibCnnDetector
from inference.detectors.fusion import EnsembleDetector
from inference.detectors.mtcnn import MtcnnDetector
from inference.detectors.one_stage import OneStageDetector
from inference.detectors.two_stage import TwoStageDetector
from inference.errors import InferenceError
from inference.profiles import Profile
from inference.runtime.manifest import ProfileThresholds
from inference.runtime.model_directory import ModelDirectory, Network
from inference.runtime.onnx_model import OnnxModel

if TYPE_CHECKING:
    from inference.media.class_activation_maps import ActivationMapper


class ModelRegistry:
    def __init__(
        self,
        directory: Path = BUNDLED_MODEL_DIRECTORY,
        thread_count: int = 1,
        model_factory: Callable[[Network, int], OnnxModel] = OnnxModel,
    ) -> None:
        self.directory = directory
        self.thread_count = thread_count
        self._networks = ModelDirectory(directory)
        self.cascade_parameters = self._networks.manifest.cascade
        self.get_model = cache(lambda name: model_factory(self._networks.find_network(name), thread_count))
        self.get_classifier = cache(lambda name: Classifier(self.get_model(name)))
        self.get_detector = cache(self._create_detector)
        self.get_activation_mapper = cache(self._create_activation_mapper)
        self.one_stage_detector = OneStageDetector(self.get_model("detector"))
        self.fast_detector = OneStageDetector(self.get_model("scout"))
        self.preprocessor = self.get_model("detector").preprocessor

    def get_thresholds(self, profile: Profile) -> ProfileThresholds:
        return profile.get_thresholds(self._networks.manifest)

    def get_first_stage_names(self, profile: Profile) -> list[str]:
        return self._networks.list_first_stage_names() if profile.uses_first_stage else []

    def has_incorrect_class(self, profile: Profile) -> bool:
        return Verdict.INCORRECT in self.get_classifier(profile.classifier_name).class_names

    def _create_activation_mapper(self, name: str) -> ActivationMapper:
        from inference.media.class_activation_maps import ActivationMapper

        network = self._networks.find_network(name)
        return ActivationMapper(network.path, network.metadata.class_names, self.thread_count)

    def _create_detector(self, *names: str) -> Detector:
        """Create one of DETECTOR_NAMES, or an ensemble that fuses the boxes of several."""
        if len(names) > 1:
            return EnsembleDetector([self.get_detector(name) for name in names])
        factories: dict[str, Callable[[], Detector]] = {
            "one-stage": lambda: self.one_stage_detector,
            "two-stage": lambda: TwoStageDetector(self.one_stage_detector, self.get_model("verifier")),
            "mtcnn": MtcnnDetector,
            "dlib": DlibCnnDetector,
        }
        try:
            return factories[names[0]]()
        except ImportError as error:
            raise InferenceError(f"--detector {names[0]} requires maskmap's `paper` extra ({error}).") from error
