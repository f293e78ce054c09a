"""Class activation maps (Zhou et al. 2016): the contribution of each part of a face's crop to a class.

The classifier's head is applied to each cell of its last feature map, instead of to their average. For a linear head
this is the published method, and it extends to other heads. A transformer has no such map, since attention mixes its
tokens.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from inference.classifier import crop_face
from inference.runtime.onnx_model import OnnxModel


def _find_final_pooling_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the global poolings that no convolution follows, which excludes those of squeeze-and-excite blocks."""
    convolved_tensors: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type == "Conv" or convolved_tensors.intersection(node.output):
            convolved_tensors.update(node.input)
    pooling_nodes = [node for node in graph.node if node.op_type == "GlobalAveragePool"]
    return [node for node in pooling_nodes if node.output[0] not in convolved_tensors]


def _rewrite_for_per_cell_logits(graph: onnx.GraphProto, pooling_nodes: list[onnx.NodeProto]) -> None:
    """Reshape each pooling's input from (1, channels, h, w) to (h * w, channels, 1, 1), to get logits for each cell."""
    graph.initializer.append(numpy_helper.from_array(np.array([1, 0, 1, -1], np.int64), "row_shape"))
    for node in pooling_nodes:
        row_name, cells_name = f"{node.name}/row", f"{node.name}/cells"
        index = list(graph.node).index(node)
        graph.node.insert(index, helper.make_node("Reshape", [node.input[0], "row_shape"], [row_name]))
        graph.node.insert(index + 1, helper.make_node("Transpose", [row_name], [cells_name], perm=(3, 1, 0, 2)))
        node.input[0] = cells_name
    graph.ClearField("value_info")
    graph.output[0].type.tensor_type.ClearField("shape")


class ActivationMapper:
    def __init__(self, path: Path, class_names: tuple[str, ...], thread_count: int) -> None:
        self.class_names = class_names
        model = onnx.load(path)
        pooling_nodes = _find_final_pooling_nodes(model.graph)
        _rewrite_for_per_cell_logits(model.graph, pooling_nodes)
        self.cell_model = OnnxModel(model.SerializeToString(), thread_count) if pooling_nodes else None

    def compute_activation_map(self, photo: np.ndarray, box: np.ndarray, label: str) -> np.ndarray | None:
        """Return a square map from 0 to 1 that covers the crop of `box`, or None if the network has no pooling."""
        if self.cell_model is None:
            return None
        logits = self.cell_model([crop_face(photo, box, self.cell_model.input_size)])
        activations = logits[:, self.class_names.index(label)] - logits.mean(axis=1)
        activations = (activations - activations.min()) / (np.ptp(activations) + 1e-6)
        return activations.reshape(round(len(logits) ** 0.5), -1)
