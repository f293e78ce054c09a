"""Inference profiles: the networks and thresholds with which events are classified, and the resulting model id."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path

from inference.errors import InferenceError
from inference.runtime.manifest import Manifest, ProfileThresholds
from inference.runtime.manifest_migration import LEGACY_MANIFEST
from inference.runtime.model_directory import ModelDirectory

REVISION = 2  # increment it with any code change that can alter verdicts, so that earlier audits no longer apply
DETECTOR_NAMES = ("one-stage", "two-stage", "mtcnn", "dlib")
QUALITY_FILTER_NAMES = tuple(map("-".join, product(("lbp", "edge", "emboss"), ("svm", "mlp", "forest"))))
# Published classifiers, which users train themselves.
BASELINE_NAMES = ("loey-svm", "loey-tree", "loey-ensemble", "aydemir", "sethi", "eyiokur")
INCORRECT_MODES = ("apart", "none", "omit")  # a baseline trains `incorrect` as its own class, as `none`, or not at all

# Model ids are stored in databases and derive from this text. Never change it, even when a field is renamed.
MODEL_ID_FORMAT = (
    "({revision}, Profile(name={profile.name!r}, sure={thresholds.confidence_threshold:.15g}, "
    "still_sure={thresholds.expert_confidence_threshold:.15g}, second_opinions={thresholds.max_expert_calls}, "
    "detectors={profile.detectors!r}, sieve={profile.quality_filter!r}, classifier={profile.classifier!r}))"
)


@dataclass(frozen=True)
class Profile:
    name: str
    detectors: tuple[str, ...] = ()  # `paper` only: the detectors whose boxes are fused
    quality_filter: str = ""  # `paper` only: the classifier that discards low-quality photos
    classifier: str = ""  # one of BASELINE_NAMES, which then decides the verdicts

    @property
    def uses_cascade(self) -> bool:
        return self.name != "paper"

    @property
    def uses_first_stage(self) -> bool:
        return self.name == "default" and not self.classifier

    @property
    def supports_gpu(self) -> bool:
        return self.uses_cascade and not self.classifier

    @property
    def classifier_name(self) -> str:
        """The network whose classes are this profile's verdicts."""
        return self.classifier or ("classifier" if self.uses_cascade else "masknet")

    def get_thresholds(self, manifest: Manifest) -> ProfileThresholds:
        if not self.uses_cascade:
            return ProfileThresholds()
        if self.classifier:  # `default` stops at the first clear face; the large classifier is not used
            return ProfileThresholds(confidence_threshold=0 if self.name == "default" else 1)
        return manifest.default_profile if self.name == "default" else manifest.accurate_profile

    def list_model_files(self, model_directory: Path) -> list[Path]:
        """Return the ONNX files that this profile needs. Raise InferenceError if one is missing."""
        return self._list_files(ModelDirectory(model_directory))

    def _list_files(self, directory: ModelDirectory) -> list[Path]:
        if self.uses_cascade:
            names = ["detector", "classifier", self.classifier or "expert"]
        else:
            names = ["detector", "verifier", "masknet", self.quality_filter]
        if self.uses_first_stage:
            names += directory.list_first_stage_names()
        networks = [directory.find_network(name) for name in names]
        int8_paths = [network.inference_path for network in networks if network.inference_path != network.path]
        return [network.path for network in networks] + int8_paths

    def compute_model_id(self, model_directory: Path) -> str:
        """Hash the profile, its parameters and its weights, so that verdicts with one id are comparable."""
        directory = ModelDirectory(model_directory)
        thresholds = self.get_thresholds(directory.manifest)
        digest = hashlib.sha256(MODEL_ID_FORMAT.format(revision=REVISION, profile=self, thresholds=thresholds).encode())
        for path in self._list_files(directory):
            digest.update(path.read_bytes())
        if self.uses_cascade and (changed_parameters := _find_changed_parameters(directory.manifest)):
            digest.update(json.dumps(changed_parameters, sort_keys=True).encode())
        return f"{self.name}-{digest.hexdigest()[:12]}"


def _find_changed_parameters(manifest: Manifest) -> dict[str, object]:
    """Return the cascade parameters that differ from version 0.1's, so that a migrated directory keeps its id."""
    calibrated = asdict(LEGACY_MANIFEST.cascade)
    uncalibrated = asdict(LEGACY_MANIFEST.remove_calibration().cascade)
    parameters = asdict(manifest.cascade)
    return {name: value for name, value in parameters.items() if value not in (calibrated[name], uncalibrated[name])}


DEFAULT_PROFILE = Profile("default")
PROFILES = {
    "default": DEFAULT_PROFILE,
    "accurate": Profile("accurate"),
    "paper": Profile("paper", detectors=("one-stage", "two-stage"), quality_filter="emboss-svm"),
}


def choose_profile(
    name: str, detectors: tuple[str, ...] = (), quality_filter: str | None = None, classifier: str | None = None
) -> Profile:
    """Return the profile `name` with the given overrides. Raise InferenceError if it does not accept them."""
    profile = PROFILES[name]
    if (detectors or quality_filter) and profile.uses_cascade:
        raise InferenceError(f"--detector and --sieve require --profile paper, not {name}.")
    if classifier and not profile.uses_cascade:
        raise InferenceError(f"--classifier {classifier} cannot be used with --profile paper, which uses MaskNet.")
    if classifier:
        return Profile(name, classifier=classifier)
    return replace(
        profile,
        detectors=tuple(sorted(set(detectors))) or profile.detectors,
        quality_filter=quality_filter or profile.quality_filter,
    )
