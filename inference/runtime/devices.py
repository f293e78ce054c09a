"""Detect the devices that are available for inference."""

import logging
import os
from dataclasses import dataclass

from inference.errors import InferenceError

DEVICE_NAMES = ("auto", "cpu", "cuda")
# In events: large enough that a core rarely switches networks, or that a GPU is saturated. A larger CPU batch is no
# faster, and leaves cores idle at the end.
BATCH_SIZES = {"cpu": 96, "cuda": 1024}
GPU_BYTES_PER_PROCESS = 2_000_000_000
GPU_BYTES_PER_DECODING_PROCESS = 4_000_000_000

log = logging.getLogger("maskmap")


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Device:
    name: str  # cpu or cuda
    process_count: int  # one for each core even with a GPU, since the CPU reads the files and fuses the scores


def _are_installed(*package_names: str) -> bool:
    from importlib.metadata import distributions

    return all(any(distributions(name=name)) for name in package_names)


def supports_gpu_decoding() -> bool:
    """Return True if the packages that decode and crop images on a GPU are installed."""
    return any(_are_installed(f"cupy-cuda{version}x", f"nvidia-nvimgcodec-cu{version}") for version in (12, 13))


def has_gpu_runtime() -> bool:
    return _are_installed("onnxruntime-gpu")


def _probe_gpu() -> Device:
    if not has_gpu_runtime():
        raise InferenceError("GPU inference requires the package onnxruntime-gpu. See docs/operations.md.")
    import pynvml

    device_id = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]  # NVML ignores this variable; CUDA does not
    try:
        pynvml.nvmlInit()
        if device_id.isdigit():
            handle = pynvml.nvmlDeviceGetHandleByIndex(int(device_id))
        else:
            handle = pynvml.nvmlDeviceGetHandleByUUID(device_id)
        free_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).free
    except pynvml.NVMLError as error:
        raise InferenceError(f"No NVIDIA GPU is available ({error}).") from error
    required_bytes = GPU_BYTES_PER_DECODING_PROCESS if supports_gpu_decoding() else GPU_BYTES_PER_PROCESS
    if free_bytes < required_bytes:
        raise InferenceError(
            f"The GPU has {free_bytes / 1e9:.1f} GB of free memory; a process requires {required_bytes / 1e9:.0f} GB."
        )
    return Device("cuda", min(get_cpu_count(), free_bytes // required_bytes))


def choose_device(requested_name: str) -> Device:
    """Return the device for one of DEVICE_NAMES. `auto` selects a GPU if one is available."""
    if requested_name == "cpu" or (requested_name == "auto" and not has_gpu_runtime()):
        return Device("cpu", get_cpu_count())
    try:
        return _probe_gpu()
    except InferenceError as error:
        return fall_back_to_cpu(requested_name, str(error))


def fall_back_to_cpu(requested_name: str, cause: str) -> Device:
    """Log why the GPU is unusable and return the CPU if `requested_name` is `auto`. Otherwise raise InferenceError."""
    if requested_name != "auto":
        raise InferenceError(cause)
    log.warning("Using the CPU, because the GPU is unusable. %s", cause)
    return choose_device("cpu")
