"""The bundled confusion matrices must describe the bundled models."""

import json

from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.profiles import PROFILES


def test_every_bundled_model_id_has_a_measured_confusion_matrix():
    entries = json.loads((BUNDLED_MODEL_DIRECTORY / "confusion_matrices.json").read_text())
    measured_ids = {model_id for entry in entries for model_id in entry["model_ids"]}
    assert {profile.compute_model_id(BUNDLED_MODEL_DIRECTORY) for profile in PROFILES.values()} <= measured_ids
