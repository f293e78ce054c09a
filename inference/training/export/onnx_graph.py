"""Translate a Keras model to ONNX, layer by layer.

tf2onnx emits redundant transposes, unfused activations and an operator (Erfc) that ONNX Runtime lacks. Here feature
maps are channels-first throughout, and each weight keeps its Keras name, so that fine-tuning can load it from the same
file.
"""

from functools import singledispatch
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from onnx import helper, numpy_helper

from inference.training.networks.layers import (
    DotProductAttention,
    ImageStandardisation,
    LayerScale,
    TokenEmbedding,
    TokenPooling,
)

OPSET, IR_VERSION = 20, 9
CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def get_weight_axes(layer: layers.Layer, weight: keras.Variable) -> tuple[int, ...]:
    """Return the permutation from the Keras layout of `weight` to its ONNX layout."""
    if weight.ndim == 4:
        return (2, 3, 0, 1) if isinstance(layer, layers.DepthwiseConv2D) else (3, 2, 0, 1)
    return tuple(range(weight.ndim))


class GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Each of `inputs` is a tensor's name or a constant."""
        names = [value if isinstance(value, str) else self.add_constant(np.asarray(value)) for value in inputs]
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def add_constant(self, value: np.ndarray, name: str | None = None) -> str:
        self.constants.append(numpy_helper.from_array(value, name or f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add_weights(self, layer: layers.Layer) -> list[str]:
        return [
            self.add_constant(weight.numpy().transpose(get_weight_axes(layer, weight)), weight.path)
            for weight in layer.weights
        ]

    def add_activation(self, layer: layers.Layer, x: str) -> str:
        match layer.activation.__name__:
            case "linear":
                return x
            case "hard_sigmoid":
                return self.add_node("HardSigmoid", x, alpha=1 / 6)
            case name:
                return self.add_node({"relu": "Relu", "hard_silu": "HardSwish", "gelu": "Gelu"}[name], x)


def convert_to_onnx(model: keras.Model) -> onnx.ModelProto:
    """Translate `model` to a graph that takes uint8 `images` and has the same output layout."""
    graph = GraphBuilder()
    x = graph.add_node("Transpose", "images", perm=CHANNELS_FIRST)
    x = graph.add_node("Cast", x, to=onnx.TensorProto.FLOAT)
    tensor_names = {id(model.input): x}
    for layer in model.layers[1:]:
        inputs = [tensor_names[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
        x = translate_layer(layer, graph, *inputs)
        tensor_names[id(layer.output)] = x
    if len(model.output_shape) == 4:
        x = graph.add_node("Transpose", x, perm=CHANNELS_LAST)
    input_info = helper.make_tensor_value_info("images", onnx.TensorProto.UINT8, model.input_shape)
    output_info = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, model.output_shape)
    onnx_graph = helper.make_graph(graph.nodes, "maskmap", [input_info], [output_info], graph.constants)
    return helper.make_model(onnx_graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


@singledispatch
def translate_layer(layer: object, graph: GraphBuilder, *inputs: str) -> str:
    raise NotImplementedError(f"{type(layer).__name__} has no ONNX translation")


@translate_layer.register(layers.Conv2D)
@translate_layer.register(layers.DepthwiseConv2D)
def _translate_convolution(layer: layers.Layer, graph: GraphBuilder, x: str) -> str:
    pads = [layer.kernel_size[0] // 2 if layer.padding == "same" else 0] * 4  # "same" only at stride 1
    group = layer.input.shape[-1] if isinstance(layer, layers.DepthwiseConv2D) else 1
    x = graph.add_node("Conv", x, *graph.add_weights(layer), strides=layer.strides, pads=pads, group=group)
    return graph.add_activation(layer, x)


@translate_layer.register(layers.Dense)
def _translate_dense(layer: layers.Dense, graph: GraphBuilder, x: str) -> str:
    kernel, bias = graph.add_weights(layer)
    return graph.add_activation(layer, graph.add_node("Add", graph.add_node("MatMul", x, kernel), bias))


@translate_layer.register(layers.GlobalAveragePooling2D)
def _translate_pooling(layer: layers.Layer, graph: GraphBuilder, x: str) -> str:
    x = graph.add_node("GlobalAveragePool", x)
    return x if layer.keepdims else graph.add_node("Flatten", x)


@translate_layer.register(ImageStandardisation)
def _translate_standardisation(layer: ImageStandardisation, graph: GraphBuilder, x: str) -> str:
    scale, bias = np.ones(1, np.float32), np.zeros(1, np.float32)
    flattened = graph.add_node("Reshape", x, [0, 1, -1])
    normalised = graph.add_node("InstanceNormalization", flattened, scale, bias, epsilon=layer.epsilon)
    return graph.add_node("Reshape", normalised, graph.add_node("Shape", x))


@translate_layer.register(TokenEmbedding)
def _translate_token_embedding(layer: TokenEmbedding, graph: GraphBuilder, x: str) -> str:
    class_token, position_embeddings = graph.add_weights(layer)
    patches = graph.add_node("Transpose", graph.add_node("Reshape", x, [0, 0, -1]), perm=(0, 2, 1))
    repeats = graph.add_node("Concat", graph.add_node("Shape", x, end=1), [1, 1], axis=0)
    class_tokens = graph.add_node("Tile", class_token, repeats)
    return graph.add_node("Add", graph.add_node("Concat", class_tokens, patches, axis=1), position_embeddings)


@translate_layer.register(DotProductAttention)
def _translate_attention(layer: DotProductAttention, graph: GraphBuilder, *inputs: str) -> str:
    query, key, value = (
        graph.add_node("Transpose", graph.add_node("Reshape", name, [0, 0, layer.head_count, -1]), perm=permutation)
        for name, permutation in zip(inputs, layer.permutations, strict=True)
    )
    scale = np.float32((layer.head_count / layer.output.shape[-1]) ** 0.5)
    scores = graph.add_node("Mul", graph.add_node("MatMul", query, key), scale)
    attended = graph.add_node("MatMul", graph.add_node("Softmax", scores), value)
    return graph.add_node("Reshape", graph.add_node("Transpose", attended, perm=layer.permutations[0]), [0, 0, -1])


@translate_layer.register(TokenPooling)
def _translate_token_pooling(layer: TokenPooling, graph: GraphBuilder, x: str) -> str:
    patch_tokens = graph.add_node("Slice", x, [1], [layer.input.shape[1]], [1])
    patch_mean = graph.add_node("ReduceMean", patch_tokens, [1], keepdims=0)
    return graph.add_node("Concat", graph.add_node("Gather", x, 0, axis=1), patch_mean, axis=1)


SIMPLE_TRANSLATORS: dict[type, Any] = {
    layers.Activation: lambda layer, graph, x: graph.add_activation(layer, x),
    layers.Add: lambda _, graph, *inputs: graph.add_node("Add", *inputs),
    layers.Multiply: lambda _, graph, *inputs: graph.add_node("Mul", *inputs),
    layers.Rescaling: lambda layer, graph, x: graph.add_node("Mul", x, np.float32(layer.scale)),
    layers.MaxPooling2D: lambda layer, graph, x: graph.add_node(
        "MaxPool", x, kernel_shape=layer.pool_size, strides=layer.strides
    ),
    layers.Flatten: lambda _, graph, x: graph.add_node("Flatten", graph.add_node("Transpose", x, perm=CHANNELS_LAST)),
    layers.Dropout: lambda _, graph, x: x,
    layers.BatchNormalization: lambda layer, graph, x: graph.add_node(
        "BatchNormalization", x, *graph.add_weights(layer), epsilon=layer.epsilon
    ),
    layers.LayerNormalization: lambda layer, graph, x: graph.add_node(
        "LayerNormalization", x, *graph.add_weights(layer), epsilon=layer.epsilon
    ),
    layers.ZeroPadding2D: lambda layer, graph, x: graph.add_node("Pad", x, [0, 0, *layer.padding[0]] * 2),
    layers.UpSampling2D: lambda layer, graph, x: graph.add_node(
        "Resize",
        x,
        "",
        np.array([1, 1, *layer.size], np.float32),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    LayerScale: lambda layer, graph, x: graph.add_node("Mul", x, *graph.add_weights(layer)),
}
for layer_type, translator in SIMPLE_TRANSLATORS.items():
    translate_layer.register(layer_type, translator)
