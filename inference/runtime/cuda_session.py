"""Run an ONNX model on a GPU: in half precision, on batches of a fixed shape.

CUDA plans its convolutions anew whenever a shape changes, and a run of fixed shape can be replayed
as one launch. So each shape of image gets a session, and short batches are padded.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from inference.errors import InferenceError
from inference.imaging.gpu_preprocessing import GpuImagePreprocessor
from inference.imaging.preprocessing import ImagePreprocessor, Pixels
from inference.runtime.model_directory import Network
from inference.runtime.model_registry import ModelRegistry
from inference.runtime.onnx_model import OnnxModel, onnxruntime
from inference.runtime.onnx_transforms import dequantise_graph, fold_constants

BATCH_PIXELS, MAX_BATCH_SIZE, TRANSFORMER_BATCH_SIZE = 2_800_000, 128, 64
PROVIDERS = {
    "cuda": (
        "CUDAExecutionProvider",
        {"enable_cuda_graph": "1", "prefer_nhwc": "1", "cudnn_conv_algo_search": "HEURISTIC"},
    ),
    "cpu": "CPUExecutionProvider",  # slow, but it lets any machine test this path
}


class CudaOnnxModel(OnnxModel):
    def __init__(self, network: Network, thread_count: int, device: str, preprocessor: ImagePreprocessor) -> None:
        super().__init__(network, thread_count)
        self.preprocessor = preprocessor
        self.device, self._get_runner = device, lru_cache(12)(self._create_runner)

    @cached_property
    def _model(self) -> onnx.ModelProto:
        """The dequantised graph. The 8-bit variant is used if there is one, so that both devices share weights."""
        model = onnx.load(str(self.source))
        dequantise_graph(model.graph)
        return model

    def _convert_to_float16(self, shape: tuple[int, ...]) -> bytes:
        """Serialise the graph for input `shape`. Batch norms are folded first: their variances overflow float16."""
        from onnxruntime.transformers.float16 import convert_float_to_float16

        for axis, size in zip(self._model.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
            axis.dim_value = size
        return bytes(convert_float_to_float16(fold_constants(self._model), keep_io_types=True).SerializeToString())

    def _create_runner(self, shape: tuple[int, ...]) -> Callable[[list[Pixels]], np.ndarray]:
        """Return a function that runs the model on a batch of `shape`, or on a shorter one."""
        if self.device == "cuda":
            onnxruntime.preload_dlls()  # finds CUDA where pip put it
        session = self._create_session(self._convert_to_float16(shape), PROVIDERS[self.device])
        if self.device == "cuda" and "CUDAExecutionProvider" not in session.get_providers():
            raise InferenceError("CUDA did not start. Install onnxruntime-gpu[cuda,cudnn], or give --device cpu.")
        output_info, binding = session.get_outputs()[0], session.io_binding()
        output_buffer = onnxruntime.OrtValue.ortvalue_from_shape_and_type(output_info.shape, np.float32, self.device)
        binding.bind_ortvalue_output(output_info.name, output_buffer)
        load_batch = self._create_input_loader(binding, shape)

        def run_batch(batch: list[Pixels]) -> np.ndarray:
            load_batch(batch)
            binding.synchronize_inputs()  # waits for the whole GPU, so for CuPy too
            session.run_with_iobinding(binding)
            return np.array(output_buffer.numpy()[: len(batch)])

        return run_batch

    def _create_input_loader(self, binding: Any, shape: tuple[int, ...]) -> Callable[[list[Pixels]], None]:
        """Return a function that fills the model's input buffer, on the device or by a copy from the host."""
        if isinstance(self.preprocessor, GpuImagePreprocessor):
            batch_buffer = self.preprocessor.xp.zeros(shape, np.uint8)
            binding.bind_input("images", self.device, 0, np.uint8, shape, self.preprocessor.get_pointer(batch_buffer))
            return partial(self.preprocessor.fill_batch, batch_buffer)
        batch_buffer = np.zeros(shape, np.uint8)
        images = onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.uint8, self.device)
        binding.bind_ortvalue_input("images", images)

        def upload_batch(batch: list[np.ndarray]) -> None:
            np.stack(batch, out=batch_buffer[: len(batch)])
            images.update_inplace(batch_buffer)

        return upload_batch

    def __call__(self, images: list[Pixels]) -> np.ndarray:
        height, width, _ = shape = images[0].shape
        batch_size = min(MAX_BATCH_SIZE, max(1, BATCH_PIXELS // (height * width)))
        if self.is_dynamically_quantised:
            batch_size = TRANSFORMER_BATCH_SIZE
        run_batch = self._get_runner((batch_size, *shape))
        return np.concatenate([run_batch(list(batch)) for batch in batched(images, batch_size, strict=False)])


def create_gpu_registry(model_directory: Path, *, decode_on_gpu: bool, device: str = "cuda") -> ModelRegistry:
    """Load the models on `device`. With `decode_on_gpu`, photos are also decoded and cropped there."""
    preprocessor = OnnxModel.preprocessor
    if decode_on_gpu:
        try:
            preprocessor = GpuImagePreprocessor(device)
            preprocessor.run_self_test()
        except Exception as error:  # CUDA's libraries raise many kinds
            remedy = "Repair CuPy and nvImageCodec, or uninstall them to decode on the CPU. See docs/operations.md."
            raise InferenceError(f"The GPU cannot decode photos ({error}). {remedy}") from error
    return ModelRegistry(
        model_directory, model_factory=partial(CudaOnnxModel, device=device, preprocessor=preprocessor)
    )
