"""An audit corrects only the days with its model id, so the id of an unchanged model directory must never change.

The expected ids were computed by the released commit bf304db.
"""

import pytest

from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.profiles import choose_profile

BASE_NETWORKS = ("detector", "classifier", "expert", "verifier", "masknet", "emboss-svm", "lbp-mlp", "sethi")
FIRST_STAGE_NETWORKS = ("scout", "glimpse", "glimpse.bytes", "classifier.bytes")


@pytest.mark.parametrize(
    ("profile_arguments", "expected_with_first_stage", "expected_without_first_stage"),
    [
        (("default",), "default-855e2a5979ed", "default-f716343c1077"),
        (("accurate",), "accurate-298fbf7e793e", "accurate-187a7e992615"),
        (("paper",), "paper-9eb20518fe1a", "paper-9eb20518fe1a"),
        (("paper", ("mtcnn", "dlib"), "lbp-mlp"), "paper-70caeea7bba9", "paper-70caeea7bba9"),
        (("default", (), None, "sethi"), "default-a57f8ad2b893", "default-13613836b96c"),
        (("accurate", (), None, "sethi"), "accurate-a6b7544f82cf", "accurate-b2f14df21cfc"),
    ],
)
def test_released_model_directory_keeps_its_id(
    tmp_path, profile_arguments, expected_with_first_stage, expected_without_first_stage
):
    profile = choose_profile(*profile_arguments)
    stages = [(BASE_NETWORKS, expected_without_first_stage), (FIRST_STAGE_NETWORKS, expected_with_first_stage)]
    for network_names, expected_id in stages:
        for name in network_names:
            (tmp_path / f"{name}.onnx").write_text(f"{name}.onnx")  # only the bytes are hashed
        assert profile.compute_model_id(tmp_path) == expected_id


@pytest.mark.parametrize("expected_id", ["default-e2984245fd4d", "accurate-ea33811a7787", "paper-7c09ef2f7a83"])
def test_bundled_models_keep_their_id(expected_id):
    profile_name = expected_id.partition("-")[0]
    assert choose_profile(profile_name).compute_model_id(BUNDLED_MODEL_DIRECTORY) == expected_id
