import io
from contextlib import closing

import cv2
import numpy as np
import pandas as pd
import pytest

from core.paths import BUNDLED_MODEL_DIRECTORY
from demo.photos import Portrait
from etl.audit.labels import read_labels
from inference.event_classification import classify_events
from inference.profiles import DEFAULT_PROFILE
from inference.runtime.manifest import TrainingRecord, read_manifest
from inference.runtime.model_registry import ModelRegistry
from tests.fixtures import factories
from tests.fixtures.polling import wait_until

NETWORK_NAMES = ["detector", "scout", "classifier", "glimpse", "expert", "hand", "verifier", "masknet"]


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_bundled_network_loads_into_keras_with_the_same_outputs(name):
    from inference.training.export.onnx_export import load_keras_model
    from inference.training.recipes import RECIPES

    recipe, onnx_model = RECIPES[name], ModelRegistry().get_model(name)
    keras_model = load_keras_model(recipe.build_model, BUNDLED_MODEL_DIRECTORY / f"{name}.onnx")
    side = keras_model.input_shape[1] or 160
    images = [cv2.resize(Portrait().photo[40:220, 130:310], (side, side))]
    tolerance = 1e-3 if recipe.quantisation == "none" else 0.4
    assert onnx_model(images) == pytest.approx(keras_model(np.float32(images)).numpy(), abs=tolerance)
    assert onnx_model.metadata.class_names == recipe.class_names
    assert onnx_model.metadata.quantisation == recipe.quantisation


def test_legacy_mobilenet_v3_classifier_runs_and_is_fine_tuned_from_the_bundled_one(tmp_path, photo_bytes, caplog):
    import keras

    from inference.training.export.onnx_export import export_model
    from inference.training.networks import backbones
    from inference.training.recipes import RECIPES
    from inference.training.train import Trainer

    images = keras.Input((96, 96, 3), name="images")
    features = backbones.apply_mobilenet_v3(images)[-1]
    features = backbones.apply_conv_bn(features, ("blocks.5.0.conv", "blocks.5.0.bn1"), 576)
    head = keras.layers.Dense(4, name="outcomes")
    legacy_model = keras.Model(images, head(keras.layers.GlobalAveragePooling2D()(features)))
    head.set_weights([np.zeros((576, 4)), np.array([0, 9, 0, 0])])  # always `incorrect`, unlike the bundled one
    export_model(legacy_model, tmp_path / "classifier.onnx")
    (prediction,) = classify_events([[photo_bytes["mask"]]], ModelRegistry(tmp_path), DEFAULT_PROFILE)
    assert prediction.verdict == "incorrect"

    initial_model = Trainer([], tmp_path, lambda *_: None, 1)._load_network("classifier", RECIPES["classifier"])
    crops = [cv2.resize(Portrait().photo[40:220, 130:310], (96, 96))]
    expected_logits = ModelRegistry().get_model("classifier")(crops)
    assert initial_model(np.float32(crops)).numpy() == pytest.approx(expected_logits, abs=0.4)
    assert "starts from the bundled classifier" in caplog.text


def test_student_matches_teacher_with_multiprocess_data_loader():
    import keras

    from inference.training import distillation, training_loop
    from inference.training.datasets import data_loader

    def build_colour_classifier(side):
        images = keras.Input((side, side, 3))
        means = keras.layers.GlobalAveragePooling2D()(keras.layers.Rescaling(1 / 128, -1)(images))
        return keras.Model(images, keras.layers.Dense(3, name="outcomes")(means))

    def generate_colours(rng):
        while True:
            yield np.full((8, 8, 3), rng.integers(256, size=3), np.uint8), np.zeros(1, np.float32)

    keras.utils.set_random_seed(0)
    teacher, student = build_colour_classifier(8), build_colour_classifier(4)
    teacher.layers[-1].set_weights([4 * np.eye(3), np.zeros(3)])
    model, optimizer = distillation.DistillationModel(teacher, student), keras.optimizers.Adam(0.1)
    with closing(data_loader.iterate_batches(generate_colours, 32, 2)) as batches:
        assert len({next(batches)[0].tobytes() for _ in range(8)}) == 8
        training_loop.fit_model(model, optimizer, batches, distillation.pass_through_loss, 300, lambda *_: None)
    primary_colours = np.eye(3)[:, None, None] * np.full((3, 4, 4, 1), 255)
    assert student(primary_colours).numpy().argmax(axis=1).tolist() == [0, 1, 2]


@pytest.fixture
def inverted_directory(tmp_path):
    """Photos without boxes, whose labels are inverted so that any learning changes the verdicts. Half are held out."""
    directory, portrait, rng, rows = tmp_path / "inverted", Portrait(), np.random.default_rng(0), []
    directory.mkdir()
    for index, (verdict, label) in enumerate([("mask", "None"), ("none", "Mask")] * 8):
        cv2.imwrite(str(directory / f"{index}.jpg"), portrait.render_turnstile_photo(verdict, rng))
        rows.append((f"{index}.jpg", label, "Train" if index < 8 else "Dev"))
    pd.DataFrame(rows, columns=["File", "Label", "Split"]).to_csv(directory / "labels.csv", index=False, sep=";")
    return directory


def test_fine_tuning_changes_verdicts_and_reports_the_paired_difference(
    maskmap, inverted_directory, photo_directory, tmp_path
):
    model_directory = tmp_path / "models"
    train_command = ("train", inverted_directory, "--out", model_directory, "--network", "classifier")
    summary = maskmap(*train_command, "--samples", 3072)
    assert "against 0.0% (n = 8)" in summary
    assert "the new models are better" in summary
    manifest = read_manifest(model_directory)
    assert manifest.networks["classifier"].training == TrainingRecord(("inverted",), 3072, "classifier")
    assert manifest.cascade.calibration_accuracies == (0, 1)
    maskmap.update_settings(models=model_directory)
    output = maskmap("evaluate", inverted_directory, "--against", "bundled", "--out", tmp_path / "report.html")
    scores = pd.read_csv(io.StringIO(output)).iloc[0]
    assert scores["difference"] == scores["accuracy"] > 0.7
    delivery = factories.write_delivery(tmp_path / "delivery", factories.build_captures(["mask"]), photo_directory)
    assert ",none," in maskmap("judge", delivery)
    assert "already holds models" in maskmap(*train_command, expect_failure=True)


@pytest.mark.parametrize("signal_method", ["terminate", "kill"])
def test_interrupted_training_leaves_no_model_directory(maskmap, inverted_directory, tmp_path, signal_method):
    parent_directory = tmp_path / "parent"
    with maskmap.start_process("train", inverted_directory, "--out", parent_directory / "models") as process:
        wait_until(lambda: any(parent_directory.glob("*/manifest.json")), timeout_seconds=200)
        getattr(process, signal_method)()
        process.communicate()
    expected_names = [] if signal_method == "terminate" else [".models.partial"]
    assert [path.name for path in parent_directory.iterdir()] == expected_names


@pytest.fixture(scope="module")
def trainer(shared_directory):
    from inference.training.train import Trainer, load_training_images

    directories = [shared_directory / "photos" / name for name in ("mafa", "no_faces", "coco_people")]
    labels = read_labels(directories, "train")
    assert set(labels["split"]) == {"train"}
    assert set(labels["set"]) == {"mafa", "no_faces"}
    return Trainer(load_training_images(labels[::20]), BUNDLED_MODEL_DIRECTORY, lambda *_: None, 1)


@pytest.mark.parametrize("name", NETWORK_NAMES)
def test_trained_network_has_a_lower_loss_on_a_samples_own_target_than_on_anothers(trainer, name):
    from inference.training.datasets.data_loader import iterate_batches

    model = ModelRegistry().get_model(name)
    generator, loss = trainer.get_samples_and_loss(name, model.metadata.input_size)
    images, targets = next(iterate_batches(generator, 48, 1))
    outputs = model(list(images))
    matched_loss = float(np.mean(loss(targets, outputs)))
    mismatched_loss = float(np.mean(loss(np.roll(targets, 1, axis=0), outputs)))
    assert 0 < matched_loss < 0.7 * mismatched_loss
