"""Write a trained network to ONNX, and read it back for fine-tuning."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import onnx
from onnx import helper, numpy_helper

from inference.errors import InferenceError
from inference.runtime.model_directory import get_int8_path
from inference.runtime.onnx_model import OnnxModel
from inference.runtime.onnx_transforms import fold_constants
from inference.training.export.onnx_graph import convert_to_onnx, get_weight_axes
from inference.training.networks.architectures import LOGITS_LAYER_NAME

# reduce_range uses 7 bits, because 8 overflow on processors without VNNI.
INT8_OPTIONS = {"per_channel": True, "reduce_range": True}
MAX_ACTIVATION_RANGE = 128  # in standard deviations of the median channel; a wider feature map stays float32


class ArchitectureError(InferenceError):
    """An ONNX file lacks weights of the Keras model into which it is loaded."""


def _mark_preprocessed(model: onnx.ModelProto) -> onnx.ModelProto:
    """Mark `model` as preprocessed, which suppresses the quantiser's warning."""
    from onnxruntime.quantization.quant_utils import add_pre_process_metadata

    add_pre_process_metadata(model)
    return model


def export_model(model: keras.Model, path: Path, *, quantise: bool = False) -> None:
    """Write `model` to `path`. With `quantise`, its dense layers are dynamically quantised to int8."""
    onnx_model = convert_to_onnx(model)
    if not quantise:
        onnx.save(onnx_model, path)
        return
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(_mark_preprocessed(onnx_model), path, op_types_to_quantize=["MatMul"], **INT8_OPTIONS)


def _find_wide_range_nodes(model: onnx.ModelProto, images: np.ndarray) -> list[str]:
    """Return the nodes that write or read a feature map whose outlier channels would make int8 steps too coarse."""
    map_names = [node.output[0] for node in model.graph.node if node.op_type in ("Conv", "Add")]
    probe_model = deepcopy(model)
    probe_model.graph.output.extend(map(helper.make_empty_tensor_value_info, map_names))
    feature_maps = OnnxModel(probe_model.SerializeToString(), 1).session.run(map_names, {"images": images})
    wide_map_names = {
        name
        for name, values in zip(map_names, feature_maps, strict=True)
        if np.ptp(values) > MAX_ACTIVATION_RANGE * np.median(values.std(axis=(0, 2, 3)))
    }
    return [node.name for node in model.graph.node if wide_map_names.intersection([*node.input, *node.output])]


def write_int8_copy(path: Path, images: np.ndarray) -> None:
    """Write a statically quantised copy of the convolutional network at `path`, calibrated on `images`."""
    from onnxruntime.quantization import QuantType, quantize_static

    batches = ({"images": batch} for batch in np.array_split(images, len(images) // 3))
    model = _mark_preprocessed(fold_constants(onnx.load(path)))
    stem_nodes = [node.name for node in model.graph.node if node.op_type in ("Conv", "Relu")][:2]  # no faster in int8
    quantize_static(
        model,
        get_int8_path(path),
        SimpleNamespace(get_next=lambda: next(batches, None)),
        op_types_to_quantize=["Conv", "Add", "Relu"],
        nodes_to_exclude=stem_nodes + _find_wide_range_nodes(model, images[:128]),
        activation_type=QuantType.QUInt8,
        extra_options={"CalibMovingAverage": True},  # averaging the batches' ranges halves the error of a global range
        **INT8_OPTIONS,
    )


def load_keras_model(build_model: Callable[[], keras.Model], path: Path) -> keras.Model:
    """Build a model and load its weights from the export at `path`. A head with another class count stays new."""
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    model = build_model()
    for layer in model.layers:
        for weight in layer.weights:
            if weight.path in tensors:
                array = tensors[weight.path]
            elif f"{weight.path}_quantized" in tensors:
                array = tensors[f"{weight.path}_quantized"] * tensors[f"{weight.path}_scale"]
            else:
                raise ArchitectureError(f"{path} has no tensor {weight.path}.")
            array = array.transpose(np.argsort(get_weight_axes(layer, weight)))
            if array.shape == weight.shape:
                weight.assign(array)
            elif layer.name != LOGITS_LAYER_NAME:
                raise ArchitectureError(f"{weight.path} in {path} has the shape {array.shape}, not {weight.shape}.")
    return model
