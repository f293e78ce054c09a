import io

import numpy as np
import pandas as pd
import pytest

from core.paths import BUNDLED_MODEL_DIRECTORY
from etl.audit.labels import read_labels
from inference.errors import InferenceError
from inference.evaluation.evaluators import evaluate_classifier
from inference.runtime.model_registry import ModelRegistry
from inference.runtime.onnx_model import OnnxModel
from inference.training.output_directory import stage_model_directory
from tests.fixtures import factories

SMALL_BACKBONE = "timm/resnet18.a1_in1k"


@pytest.fixture
def label_directories(shared_directory):
    return [shared_directory / "photos/smfd", shared_directory / "photos/maskedfacenet"]


def test_baseline_is_trained_evaluated_and_used_by_judge(maskmap, label_directories, photo_directory, tmp_path):
    directory, model_directory = label_directories[0], tmp_path / "models"
    expected_verdicts = ["mask", "none", "no_face"]
    delivery = factories.write_delivery(tmp_path / "day", factories.build_captures(expected_verdicts), photo_directory)
    error = maskmap("judge", delivery, "--classifier", "loey-svm", expect_failure=True)
    assert "maskmap train --network loey-svm" in error
    train_command = ("train", directory, "--out", model_directory, "--network", "loey-svm", "--samples", 120)
    assert "Cannot load the backbone" in maskmap(*train_command, "--backbone", tmp_path, expect_failure=True)
    assert "with --classifier loey-svm. Accuracy is" in maskmap(*train_command, "--backbone", SMALL_BACKBONE)
    options = ("--classifier", "loey-svm", "--models", model_directory)
    scores = pd.read_csv(io.StringIO(maskmap("evaluate", directory, *options, "--out", tmp_path / "report.html")))
    assert scores["accuracy"][0] > 0.9
    verdicts = pd.read_csv(io.StringIO(maskmap("judge", delivery, *options)))
    assert verdicts["verdict"].tolist() == expected_verdicts


def test_local_backbone_is_fine_tuned_for_three_classes(label_directories, tmp_path):
    from huggingface_hub import snapshot_download

    from inference.training.baselines.baselines import train_baseline

    backbone_directory = snapshot_download(SMALL_BACKBONE, allow_patterns=["*.json", "*.safetensors"])
    training_labels, dev_labels = (read_labels(label_directories, split) for split in ("train", "dev"))
    with stage_model_directory(BUNDLED_MODEL_DIRECTORY, tmp_path) as staged:
        train_baseline("eyiokur", training_labels, staged, lambda *_: None, [backbone_directory], sample_count=1000)
    evaluation = evaluate_classifier(dev_labels, ModelRegistry(tmp_path), "eyiokur", lambda *_: None)
    assert not evaluation.is_binary
    assert evaluation.compute_scores()["accuracy"][0] > 0.7
    assert evaluation.render_image(0).shape == (192, 2 * 192, 3)


def build_identity_extractor(feature_count):
    from onnx import TensorProto, helper

    inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, [None, feature_count])]
    outputs = [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, feature_count])]
    graph = helper.make_graph([helper.make_node("Identity", ["images"], ["features"])], "backbone", inputs, outputs)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


@pytest.mark.parametrize("name", ["loey-tree", "loey-ensemble", "aydemir"])
def test_head_learns_informative_features_and_exports_the_same_probabilities(name):
    from inference.training.baselines import baselines, heads

    classes = np.arange(240) % 3
    features = np.random.default_rng(0).normal(size=(240, 130)).astype(np.float32)
    features[:, 100:] += 4 * np.eye(3)[classes].repeat(10, axis=1)
    faces = pd.DataFrame({"class": classes, "group": np.arange(240) // 2})
    head = baselines.fit_head(baselines.BASELINES[name].build_head, features[:180], faces[:180])
    onnx_model = heads.attach_head(head, build_identity_extractor(130))
    probabilities = np.exp(OnnxModel(onnx_model.SerializeToString(), 1)(list(features[180:])))
    assert probabilities == pytest.approx(head.predict_proba(features[180:]), abs=1e-3)
    assert (probabilities.argmax(axis=1) == classes[180:]).mean() > 0.85
    if name == "aydemir":
        _, _, selected_indices = head[0].transformers[0]
        assert set(selected_indices[:30]) == set(range(100, 130))


def test_incorrect_option_selects_classes(label_directories):
    from inference.training.baselines.baselines import select_training_faces

    labels = read_labels(label_directories, "train")
    faces = {mode: select_training_faces(labels, mode) for mode in ("apart", "none", "omit")}
    assert [rows["class"].nunique() for rows in faces.values()] == [3, 2, 2]
    assert len(faces["apart"]) == len(faces["none"]) == len(faces["omit"]) + (labels["label"] == "incorrect").sum()
    with pytest.raises(InferenceError, match="0 of `incorrect`"):
        select_training_faces(labels[labels["set"] == "smfd"], "apart")


def test_cross_validation_keeps_pairs_in_one_fold(label_directories):
    from inference.training.baselines import baselines, heads

    faces = baselines.select_training_faces(read_labels(label_directories, "train"), "apart")
    pairs = faces["set"] + faces["pair"]
    assert pairs.dropna().duplicated().any()
    for training_indices, test_indices in heads.split_folds(faces["class"].to_numpy(), faces["group"].to_numpy()):
        assert set(pairs.iloc[training_indices].dropna()).isdisjoint(pairs.iloc[test_indices].dropna())
