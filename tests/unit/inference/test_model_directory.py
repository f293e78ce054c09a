import json
import shutil
from pathlib import Path

import onnx
import pytest

from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.errors import InferenceError
from inference.event_classification import classify_events
from inference.profiles import DEFAULT_PROFILE, PROFILES
from inference.runtime.manifest import NetworkMetadata, ProfileThresholds, Quantisation, read_manifest
from inference.runtime.model_directory import ModelDirectory
from inference.runtime.model_registry import ModelRegistry
from inference.training.output_directory import record_network, stage_model_directory

FACE_CLASSES = ("mask", "incorrect", "none", "no_face")


def copy_networks(directory, *names):
    directory.mkdir(exist_ok=True)
    for name in names:
        shutil.copy(BUNDLED_MODEL_DIRECTORY / f"{name}.onnx", directory)
    return directory


def edit_manifest(directory, section, **values):
    path = directory / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest[section] |= values
    path.write_text(json.dumps(manifest))


@pytest.fixture
def legacy_directory(tmp_path):
    """A model directory without a manifest, as version 0.1 wrote them."""
    return copy_networks(tmp_path / "legacy", "detector", "classifier", "classifier.bytes", "masknet")


def test_bundled_manifest_matches_the_graphs():
    networks = read_manifest(BUNDLED_MODEL_DIRECTORY).networks
    assert set(networks) == {path.name.partition(".")[0] for path in BUNDLED_MODEL_DIRECTORY.glob("*.onnx")}
    for name, metadata in networks.items():
        graph = onnx.load(BUNDLED_MODEL_DIRECTORY / f"{name}.onnx").graph
        has_int8_copy = (BUNDLED_MODEL_DIRECTORY / f"{name}.bytes.onnx").exists()
        has_int8_matmul = any(node.op_type == "MatMulInteger" for node in graph.node)
        assert has_int8_copy == (metadata.quantisation == "static"), name
        assert has_int8_matmul == (metadata.quantisation == "dynamic"), name
        if metadata.class_names:
            assert graph.output[0].type.tensor_type.shape.dim[-1].dim_value == len(metadata.class_names), name
            assert graph.input[0].type.tensor_type.shape.dim[1].dim_value == metadata.input_size, name
    assert sum(path.stat().st_size for path in BUNDLED_MODEL_DIRECTORY.iterdir()) < 90e6


def test_migration_writes_a_manifest_with_the_released_thresholds_and_no_calibration(legacy_directory):
    model_id = DEFAULT_PROFILE.compute_model_id(legacy_directory)
    manifest = read_manifest(legacy_directory)
    assert manifest.networks == {
        "classifier": NetworkMetadata(FACE_CLASSES, 96, Quantisation.STATIC),
        "detector": NetworkMetadata(),
        "masknet": NetworkMetadata(("mask", "none"), 128),
    }
    assert manifest.default_profile == ProfileThresholds(0.68, 0.5, 2)
    assert manifest.cascade.calibration_probabilities == manifest.cascade.calibration_accuracies == (0, 1)
    assert DEFAULT_PROFILE.compute_model_id(legacy_directory) == model_id


def test_read_only_directory_is_migrated_in_memory(legacy_directory, photo_bytes, monkeypatch):
    def deny_write(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "write_text", deny_write)  # permissions do not restrict root
    models = ModelRegistry(legacy_directory)
    predictions = classify_events([[photo_bytes["mask"]], [photo_bytes["none"]]], models, DEFAULT_PROFILE)
    assert [prediction.verdict for prediction in predictions] == ["mask", "none"]
    assert {path.suffix for path in legacy_directory.iterdir()} == {".onnx"}


@pytest.mark.parametrize(
    ("section", "values"),
    [
        ("default_profile", {"confidence_threshold": 0.7}),
        ("cascade", {"expert_weight": 0.8}),
        ("cascade", {"calibration_accuracies": [0, 0.9]}),
    ],
)
def test_model_id_depends_on_manifest_parameters(legacy_directory, section, values):
    default_id, paper_id = (PROFILES[name].compute_model_id(legacy_directory) for name in ("default", "paper"))
    edit_manifest(legacy_directory, section, **values)
    assert DEFAULT_PROFILE.compute_model_id(legacy_directory) != default_id
    assert PROFILES["paper"].compute_model_id(legacy_directory) == paper_id


def test_model_id_depends_on_weights_and_profile(tmp_path):
    with pytest.raises(InferenceError, match="holds no models"):
        DEFAULT_PROFILE.compute_model_id(tmp_path)
    digests = set()
    for weights in (b"first", b"second"):
        (tmp_path / "classifier.onnx").write_bytes(weights)
        digests |= {PROFILES[name].compute_model_id(tmp_path).partition("-")[2] for name in ("default", "accurate")}
    assert len(digests) == 4


def test_registry_reads_parameters_from_the_manifest(legacy_directory):
    ModelDirectory(legacy_directory)
    edit_manifest(legacy_directory, "accurate_profile", max_expert_calls=7)
    edit_manifest(legacy_directory, "cascade", expert_weight=0.5)
    models = ModelRegistry(legacy_directory)
    assert models.get_thresholds(PROFILES["accurate"]).max_expert_calls == 7
    assert models.cascade_parameters.expert_weight == 0.5


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"expert_weight": "high"}, "cascade.expert_weight"),
        ({"expert_wieght": 1}, "cascade.expert_wieght"),
        ({"calibration_accuracies": [0, 0.5, 1]}, "equal lengths"),
    ],
)
def test_invalid_manifest_is_refused_with_the_field(legacy_directory, values, expected_message):
    ModelDirectory(legacy_directory)
    edit_manifest(legacy_directory, "cascade", **values)
    with pytest.raises(InferenceError, match=expected_message):
        ModelDirectory(legacy_directory)


def test_missing_listed_network_is_not_replaced_by_the_bundled_one(legacy_directory):
    ModelDirectory(legacy_directory)
    (legacy_directory / "classifier.onnx").unlink()
    with pytest.raises(InferenceError, match=r"classifier\.onnx is listed in manifest\.json"):
        DEFAULT_PROFILE.list_model_files(legacy_directory)


def test_own_network_disables_the_bundled_first_stage(tmp_path):
    assert ModelRegistry().get_first_stage_names(DEFAULT_PROFILE) == ["scout", "glimpse"]
    assert ModelRegistry().get_first_stage_names(PROFILES["accurate"]) == []
    assert ModelDirectory(copy_networks(tmp_path, "detector")).list_first_stage_names() == ["glimpse"]
    assert ModelDirectory(copy_networks(tmp_path, "classifier")).list_first_stage_names() == []


@pytest.mark.parametrize(("name", "keeps_calibration"), [("classifier", False), ("sethi", False), ("hand", True)])
def test_training_a_cascade_network_removes_the_calibration(tmp_path, name, keeps_calibration):
    with stage_model_directory(BUNDLED_MODEL_DIRECTORY, tmp_path / "new") as staged:
        record_network(staged, name, NetworkMetadata(FACE_CLASSES, 96))
    calibration = read_manifest(tmp_path / "new").cascade.calibration_accuracies
    bundled_calibration = read_manifest(BUNDLED_MODEL_DIRECTORY).cascade.calibration_accuracies
    assert calibration == (bundled_calibration if keeps_calibration else (0, 1))


@pytest.mark.parametrize("output_exists", [False, True])
def test_output_directory_is_published_only_on_success(legacy_directory, tmp_path, output_exists):
    output_directory = tmp_path / "parent/new"
    (output_directory if output_exists else output_directory.parent).mkdir(parents=True)

    def run_training(error=None):
        with stage_model_directory(legacy_directory, output_directory) as staged:
            (staged / "classifier.onnx").write_bytes(b"trained")
            assert not any(output_directory.glob("*.onnx"))
            if error:
                raise error

    with pytest.raises(KeyboardInterrupt):
        run_training(KeyboardInterrupt())
    assert list(output_directory.parent.rglob("*")) == ([output_directory] if output_exists else [])
    run_training()
    assert {path.name for path in output_directory.iterdir()} == {path.name for path in legacy_directory.iterdir()}
    assert (output_directory / "classifier.onnx").read_bytes() == b"trained"


def test_concurrent_training_into_one_directory_is_refused(legacy_directory, tmp_path):
    with stage_model_directory(legacy_directory, tmp_path / "new"), pytest.raises(InferenceError, match="Another"):
        stage_model_directory(legacy_directory, tmp_path / "new").__enter__()
    assert (tmp_path / "new/detector.onnx").exists()
