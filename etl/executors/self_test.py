"""Prove that a device works, with one real inference."""

import subprocess
import sys
import tempfile
from pathlib import Path

from core.errors import describe_error
from etl.executors.tasks import ClassificationTask
from inference.cascade.camera_profile import UNKNOWN_CAMERA
from inference.profiles import DEFAULT_PROFILE

TIMEOUT_SECONDS = 300


def run_self_test(model_directory: Path, device_name: str) -> str | None:
    """Classify a test image on `device_name` in this process. Return the error's message, or None on success."""
    from PIL import Image

    from etl.executors.inference_task import run_task

    with tempfile.TemporaryDirectory(prefix="maskmap-") as directory_name:
        directory = Path(directory_name)
        Image.linear_gradient("L").resize((640, 480)).convert("RGB").save(directory / "test.jpg")
        task = ClassificationTask([["test.jpg"]], [UNKNOWN_CAMERA])
        try:
            run_task(directory, task, model_directory, DEFAULT_PROFILE, device_name)
        except Exception as error:  # the CUDA libraries have no common exception class
            return f"The self-test on {device_name} failed: {describe_error(error)}"
    return None


def run_isolated_self_test(model_directory: Path, device_name: str) -> str | None:
    """Call `run_self_test` in a new process, because a process that has initialised CUDA cannot fork workers."""
    command = [sys.executable, "-P", "-m", __name__, str(model_directory), device_name]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return f"The self-test on {device_name} timed out after {TIMEOUT_SECONDS} s."
    if not result.returncode:
        return None
    return result.stdout.strip() or f"The self-test on {device_name} crashed with exit code {result.returncode}."


if __name__ == "__main__":
    if error_message := run_self_test(Path(sys.argv[1]), sys.argv[2]):
        print(error_message)
        sys.exit(1)
