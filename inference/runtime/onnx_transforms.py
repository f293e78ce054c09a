"""Rewrite the graph of an exported network."""

import tempfile

import onnx
from onnx import helper, numpy_helper

from inference.runtime.onnx_model import LOG_ERRORS_ONLY, onnxruntime


def dequantise_graph(graph: onnx.GraphProto) -> None:
    """Replace int8 operators, which CUDA would run on the CPU, with float ones. Weights keep their rounded values."""
    _dequantise_matmuls(graph)
    _dequantise_convolutions(graph)
    graph.ClearField("value_info")


def _replace_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    graph.ClearField("node")
    graph.node.extend(nodes)


def _dequantise_convolutions(graph: onnx.GraphProto) -> None:
    """Remove static quantisation: a DequantizeLinear on each weight, and a pair of nodes on each feature map."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(node)
            continue
        scale, zero_point = (numpy_helper.to_array(initializers[name]) for name in node.input[1:])
        if node.input[0] in initializers:  # with a scale for each output channel, and no zero point
            weights = (numpy_helper.to_array(initializers[node.input[0]]).T * scale).T
            graph.initializer.append(numpy_helper.from_array(weights.astype("float32"), node.output[0]))
        else:  # quantising with a zero point of 0 clips negative values, and replaces a ReLU
            operator = "Relu" if node.op_type == "QuantizeLinear" and zero_point == 0 else "Identity"
            nodes.append(helper.make_node(operator, node.input[:1], node.output, node.name))
    _replace_nodes(graph, nodes)


def _dequantise_matmuls(graph: onnx.GraphProto) -> None:
    """Remove dynamic quantisation: replace each DynamicQuantizeLinear, MatMulInteger, Cast and Mul with a MatMul."""
    producers = {name: node for node in graph.node for name in node.output}
    consumers = {node.input[0]: node for node in graph.node if node.input}
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    removed_names = set()
    for matmul in [node for node in graph.node if node.op_type == "MatMulInteger"]:
        quantiser, cast = producers[matmul.input[0]], consumers[matmul.output[0]]
        rescaling = consumers[cast.output[0]]
        weight_name = matmul.input[1]
        scale = numpy_helper.to_array(initializers[weight_name.replace("_quantized", "_scale")])
        weights = numpy_helper.to_array(initializers[weight_name]) * scale
        initializers[weight_name].CopyFrom(numpy_helper.from_array(weights, weight_name))
        removed_names |= {node.name for node in (quantiser, matmul, cast, producers[rescaling.input[1]])}
        float_matmul = helper.make_node("MatMul", [quantiser.input[0], weight_name], rescaling.output, rescaling.name)
        rescaling.CopyFrom(float_matmul)
    _replace_nodes(graph, [node for node in graph.node if node.name not in removed_names])


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `model` with constant subgraphs evaluated, and batch normalisations folded into their convolutions."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = 1
    options.log_severity_level = LOG_ERRORS_ONLY
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = f"{directory}/folded.onnx"
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)
