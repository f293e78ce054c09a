"""Load any backbone that KerasHub supports, from the model hub or from a directory, and convert it to ONNX."""

import os
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
import keras
import numpy as np
import onnx
from keras import layers

from inference.errors import InferenceError

# The resolution of a face crop at a turnstile. A ResNet's last map is then the 5 x 5 that Sethi et al. pool.
DEFAULT_INPUT_SIZE = 160
OPSET = 17
IMAGENET_MEAN, IMAGENET_STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
IMAGENET_SCALING = (1 / 255 / IMAGENET_STD, -IMAGENET_MEAN / IMAGENET_STD)  # for a backbone that declares no scaling


def load_backbone(name: str, *, with_head: bool = False) -> keras.Model:
    """Return a model from uint8 BGR images to pooled features or, `with_head`, to its pretrained classes' logits."""
    import keras_hub

    preset = name if Path(name).is_dir() else f"hf://{name}"
    try:
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
        if with_head:
            backbone = keras_hub.models.ImageClassifier.from_preset(preset, preprocessor=None)
        else:
            backbone = keras_hub.models.Backbone.from_preset(preset)
    except Exception as error:  # download, file and KerasHub errors have no narrower base class
        raise InferenceError(
            f"Cannot load the backbone {name}. Pass --backbone a model that KerasHub supports, such as "
            f"timm/resnet50.a1_in1k, or a directory with its files. ({error})"
        ) from error
    side = keras.tree.flatten(backbone.input)[0].shape[1] or DEFAULT_INPUT_SIZE
    images = keras.Input((side, side, 3), dtype="uint8", name="images")
    x = keras.ops.flip(keras.ops.cast(images, "float32"), axis=-1)
    scale, offset = (converter.scale or 1, converter.offset or 0) if converter else IMAGENET_SCALING
    x = x * np.float32(scale) + np.float32(offset)
    x = backbone(keras.tree.map_structure(lambda _: x, backbone.input))
    if x.ndim == 4:
        x = layers.GlobalAveragePooling2D()(x)
    elif x.ndim == 3:
        x = layers.GlobalAveragePooling1D()(x)
    return keras.Model(images, x)


def convert_to_onnx(models: list[keras.Model]) -> onnx.ModelProto:
    """Convert `models` with tf2onnx, which supports any layer, to one graph that concatenates their outputs."""
    import tensorflow as tf
    import tf2onnx

    input_shapes = {model.input_shape for model in models}
    if len(input_shapes) > 1:
        input_sizes = sorted(shape[1] for shape in input_shapes)
        raise InferenceError(f"Each --backbone must have the same input size, but they have {input_sizes}.")
    signature = [tf.TensorSpec(input_shapes.pop(), tf.uint8, "images")]
    function = tf.function(lambda images: tf.concat([model(images) for model in models], 1), signature, autograph=False)
    tf.config.run_functions_eagerly(True)  # otherwise Keras wraps each grouped convolution in a nested function
    try:
        onnx_model: onnx.ModelProto = tf2onnx.convert.from_function(
            function, signature, opset=OPSET, custom_op_handlers={"Erfc": (_convert_erfc, [])}
        )[0]
        captures = {inner.name: outer for outer, inner in function.get_concrete_function().graph.captures}
    finally:
        tf.config.run_functions_eagerly(False)
    graph = onnx_model.graph
    captured_inputs = [graph_input for graph_input in graph.input if graph_input.name != "images"]
    for graph_input in captured_inputs:  # tf2onnx turns a layer's captured constants into inputs
        graph.initializer.append(onnx.numpy_helper.from_array(captures[graph_input.name].numpy(), graph_input.name))
        graph.input.remove(graph_input)
    return onnx_model


def _convert_erfc(graph: Any, node: Any, *_: object) -> None:
    """Rewrite Erfc, which GELU uses and ONNX lacks, as 1 - Erf."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
