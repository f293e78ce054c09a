"""Run an exported network on the CPU with ONNX Runtime."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from inference.errors import InferenceError
from inference.imaging.preprocessing import ImagePreprocessor, Pixels
from inference.runtime.manifest import NetworkMetadata, Quantisation
from inference.runtime.model_directory import Network

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, at import
import onnxruntime

MAX_BATCH_VALUES = 250_000  # input values; a batch of this size stays in a core's cache
LOG_ERRORS_ONLY = 3


class OnnxModel:
    """Maps uint8 BGR images of one shape to an array. Its session is created on first use."""

    preprocessor = ImagePreprocessor()  # produces its input images

    def __init__(self, network: Network | bytes, thread_count: int) -> None:
        """`network` is one of a model directory, or a serialised graph."""
        self.source: Path | bytes
        if isinstance(network, Network):
            self.source, self.name, self.metadata = network.inference_path, network.path.stem, network.metadata
        else:
            self.source, self.name, self.metadata = network, "in memory", NetworkMetadata()
        self.thread_count = thread_count

    def _create_session(self, graph: Path | bytes, provider: Any = "CPUExecutionProvider") -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.thread_count
        options.log_severity_level = LOG_ERRORS_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            return onnxruntime.InferenceSession(graph, options, [provider], enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise InferenceError(f"Cannot load the model {self.name}: {error}") from error

    @cached_property
    def session(self) -> onnxruntime.InferenceSession:
        return self._create_session(self.source)

    @cached_property
    def input_size(self) -> int:
        """The side of the square input in pixels, for a network whose input size is fixed."""
        return self.metadata.input_size or int(self.session.get_inputs()[0].shape[1])

    @property
    def is_dynamically_quantised(self) -> bool:
        return self.metadata.quantisation is Quantisation.DYNAMIC

    def __call__(self, images: list[Pixels]) -> np.ndarray:
        # Dynamic quantisation uses one scale for a whole batch, which would make an output depend on the other images.
        batch_size = 1 if self.is_dynamically_quantised else max(1, MAX_BATCH_VALUES // images[0].size)
        batches = (np.array(images[start : start + batch_size]) for start in range(0, len(images), batch_size))
        return np.concatenate([self.session.run(None, {"images": batch})[0] for batch in batches])
