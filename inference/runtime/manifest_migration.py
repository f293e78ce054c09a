"""Describe networks that have no manifest entry, as in every model directory that version 0.1 wrote."""

from pathlib import Path

from core.enums import VERDICTS
from inference.cascade.parameters import CascadeParameters
from inference.runtime.manifest import Manifest, NetworkMetadata, ProfileThresholds, Quantisation

# The constants of version 0.1. Model ids are hashed relative to them, so they must never change.
LEGACY_MANIFEST = Manifest(
    format_version=1,
    default_profile=ProfileThresholds(confidence_threshold=0.68, expert_confidence_threshold=0.5, max_expert_calls=2),
    accurate_profile=ProfileThresholds(confidence_threshold=1, expert_confidence_threshold=1, max_expert_calls=4),
    cascade=CascadeParameters(
        fast_classifier_threshold=0.96,
        classifier_weight=0.3,
        expert_weight=0.85,
        class_logit_biases=(0.75, 0.0, 0.0),
        face_logit_coefficients=(-2.0, 6.0, 0.8),
        calibration_probabilities=(0, 0.7, 0.86, 0.94, 0.96, 1),
        calibration_accuracies=(0, 0.66, 0.76, 0.93, 0.987, 0.99),
    ),
    networks={},
)


def inspect_network(path: Path, *, has_int8_copy: bool) -> NetworkMetadata | None:
    """Derive metadata from the ONNX graph at `path`, by the conventions of version 0.1. Return None if invalid."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(path).graph
        input_shape = [axis.dim_value for axis in graph.input[0].type.tensor_type.shape.dim]
        output_shape = [axis.dim_value for axis in graph.output[0].type.tensor_type.shape.dim]
    except DecodeError, IndexError, OSError:
        return None
    quantisation = Quantisation.NONE
    if has_int8_copy:
        quantisation = Quantisation.STATIC
    elif any(node.op_type == "MatMulInteger" for node in graph.node):
        quantisation = Quantisation.DYNAMIC
    input_size = input_shape[1] if len(input_shape) == 4 else 0  # a variable axis reads as 0 too
    if not input_size:  # a detector or a quality filter
        return NetworkMetadata(quantisation=quantisation)
    return NetworkMetadata(_infer_class_names(path.stem, output_shape[-1]), input_size, quantisation)


def _infer_class_names(network_name: str, output_count: int) -> tuple[str, ...]:
    if network_name == "verifier":
        return ()
    if network_name == "hand":
        return ("hand", "no_hand")
    return ("mask", "none") if output_count == 2 else VERDICTS[:output_count]
