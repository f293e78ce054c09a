"""The manifest of a model directory: its networks, and the thresholds and calibration that belong to their weights."""

import json
import secrets
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from inference.cascade.parameters import CascadeParameters
from inference.errors import InferenceError

MANIFEST_FILE_NAME = "manifest.json"
IDENTITY_CALIBRATION = (0.0, 1.0)


class Quantisation(StrEnum):
    NONE = "none"
    DYNAMIC = "dynamic"  # NAME.onnx has int8 dense layers, and scales their inputs at run time
    STATIC = "static"  # NAME.onnx is float32, for fine-tuning; inference uses its int8 copy, NAME.bytes.onnx


@dataclass(frozen=True)
class TrainingRecord:
    datasets: tuple[str, ...]
    sample_count: int  # including augmented repeats
    initial_weights: str | None  # a model hub repository or a network; None for random initialisation


@dataclass(frozen=True)
class NetworkMetadata:
    class_names: tuple[str, ...] = ()  # in output order; empty unless the network is a face classifier
    input_size: int | None = None  # the side of a fixed square input, in pixels
    quantisation: Quantisation = Quantisation.NONE
    training: TrainingRecord | None = None  # None if unknown


@dataclass(frozen=True)
class ProfileThresholds:
    confidence_threshold: float = 1  # a fused probability at or above this ends an event's search
    expert_confidence_threshold: float = 1  # the same, after the large classifier has run
    max_expert_calls: int = 0  # for each event


@dataclass(frozen=True)
class Manifest:
    __pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}  # noqa: RUF012

    format_version: Literal[1]
    default_profile: ProfileThresholds
    accurate_profile: ProfileThresholds
    cascade: CascadeParameters
    networks: dict[str, NetworkMetadata]

    def __post_init__(self) -> None:
        if not len(self.cascade.calibration_probabilities) == len(self.cascade.calibration_accuracies) > 1:
            raise ValueError("calibration_probabilities and calibration_accuracies need equal lengths of at least 2")

    def add_networks(self, networks: dict[str, NetworkMetadata]) -> Self:
        """Return a copy in which `networks` are added or replaced."""
        return replace(self, networks=dict(sorted((self.networks | networks).items())))

    def remove_calibration(self) -> Self:
        """Return a copy whose confidences are the networks' own probabilities."""
        cascade = replace(
            self.cascade, calibration_probabilities=IDENTITY_CALIBRATION, calibration_accuracies=IDENTITY_CALIBRATION
        )
        return replace(self, cascade=cascade)


def read_manifest(model_directory: Path) -> Manifest:
    """Parse and validate the manifest of `model_directory`."""
    from pydantic import TypeAdapter, ValidationError  # here, so that `maskmap --help` does not import it

    path = model_directory / MANIFEST_FILE_NAME
    try:
        return TypeAdapter(Manifest).validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the top level"
        raise InferenceError(f"{path} is not a valid manifest, at {location}: {first_error['msg']}.") from error


def write_manifest(model_directory: Path, manifest: Manifest) -> None:
    """Replace the manifest of `model_directory` atomically, since other processes may be reading it."""
    temporary_path = model_directory / f".manifest-{secrets.token_hex(8)}.part"
    try:
        temporary_path.write_text(json.dumps(asdict(manifest), indent=2) + "\n", "utf-8")
        temporary_path.replace(model_directory / MANIFEST_FILE_NAME)
    finally:
        temporary_path.unlink(missing_ok=True)
