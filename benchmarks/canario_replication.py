"""Replicate the experiments of Canário et al. 2022 on public photos."""

import time

import cv2
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

from benchmarks.context import DATASET_NAMES, FACE_DATASET_NAMES, BenchmarkContext
from core.enums import MASK_CLASSES
from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.canario.quality_filters import apply_clahe, compute_texture_histogram, passes_histogram_check
from inference.detectors.fusion import fuse_detections
from inference.evaluation.labelled_dataset import BOX_COLUMNS, read_image
from inference.imaging.boxes import compute_iou
from inference.imaging.cropping import compute_crop_transform, crop_box
from inference.profiles import DETECTOR_NAMES
from inference.runtime.model_registry import ModelRegistry
from inference.training.baselines import quality_filter_training
from inference.training.datasets.annotated_images import load_annotated_images

# None of these has paired photos, which could leak between folds.
TRAINING_DATASETS = (*DATASET_NAMES, "selfies", "rmfd", "fairface")
MASKNET_FOLD_COUNT, MASKNET_SAMPLE_COUNT = 5, 20_000
MIN_FACE_WIDTH = 36  # pixels


def _build_turnstile_images(context: BenchmarkContext) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return 320x240 images of `dev` faces after CLAHE, and each image's ground-truth box with shape (1, 4)."""
    labels = context.load_labels("dev", *FACE_DATASET_NAMES)
    is_eligible = labels["label"].isin(MASK_CLASSES) & (labels["w"] >= MIN_FACE_WIDTH)
    faces = labels[is_eligible].sample(context.scale_count(300), random_state=0)
    rng = np.random.default_rng(0)
    images, true_boxes = [], []
    for path, box in zip(faces["path"], faces[BOX_COLUMNS].to_numpy(float), strict=True):
        transform = compute_crop_transform(box, 240, rng.uniform(1.9, 3.6))
        transform[:, 2] += rng.uniform((0, -30), (80, 30))
        image = cv2.warpAffine(read_image(path), transform, (320, 240), borderMode=cv2.BORDER_REPLICATE)
        images.append(apply_clahe(image))
        corner, size = transform @ [*box[:2], 1], box[2:] * transform[0, 0]
        true_boxes.append(np.array([[*corner, *size]]))
    return images, true_boxes


def benchmark_detectors(context: BenchmarkContext) -> pd.DataFrame:
    """Compute the mean IoU of each detector and ensemble on 300 `dev` faces. A missed face counts as 0."""
    images, true_boxes = _build_turnstile_images(context)
    models = ModelRegistry()
    detections, cpu_ms = {}, {}
    for name in DETECTOR_NAMES:
        detector = models.get_detector(name)
        detector.detect_faces(images[:1])  # warm-up
        start_time = time.process_time()
        detections[name] = detector.detect_faces(images)
        cpu_ms[name] = 1000 * (time.process_time() - start_time) / len(images)

    def score_ensemble(*names: str) -> dict[str, float]:
        best_ious = np.zeros(len(images))
        for index, true_box in enumerate(true_boxes):
            candidates = [detections[name][index] for name in names]
            fused = fuse_detections(candidates) if len(names) > 1 else candidates[0]
            best_ious[index] = compute_iou(fused.boxes, true_box).max(initial=0)
        total_cpu_ms = sum(cpu_ms[name] for name in names)
        return {"IoU": float(best_ious.mean()), "recall": float(np.mean(best_ious >= 0.5)), "CPU ms": total_cpu_ms}

    ranked_names = sorted(DETECTOR_NAMES, key=lambda name: score_ensemble(name)["IoU"], reverse=True)
    ensembles = [[name] for name in ranked_names] + [ranked_names[:size] for size in (2, 3, 4)]
    return pd.DataFrame({" + ".join(names): score_ensemble(*names) for names in ensembles}).T.round(3)


def benchmark_quality_filters(context: BenchmarkContext) -> pd.DataFrame:
    """Compute each quality filter's 10-fold cross-validated accuracy on `train` photos with altered exposure."""
    annotated_images = load_annotated_images(context.load_labels("train", *TRAINING_DATASETS))
    examples = quality_filter_training.generate_examples(annotated_images, np.random.default_rng(0))
    images, is_well_exposed = zip(*examples, strict=True)
    histogram_predictions = [passes_histogram_check(image) for image in images]
    rows = {"histogram check": {"accuracy": float(np.equal(histogram_predictions, is_well_exposed).mean())}}
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    for texture_name in quality_filter_training.TEXTURE_NAMES:
        start_time = time.process_time()
        features = np.array([compute_texture_histogram(image, texture_name) for image in images])
        feature_ms = 1000 * (time.process_time() - start_time) / len(images)
        for name, estimator in quality_filter_training.create_estimators().items():
            scores = cross_val_score(estimator, features, is_well_exposed, cv=folds)
            rows[f"{texture_name}-{name}"] = {"accuracy": scores.mean(), "std": scores.std(), "CPU ms": feature_ms}
    return pd.DataFrame(rows).T.round(3)


def benchmark_masknet(context: BenchmarkContext) -> pd.DataFrame:
    """Compute MaskNet's 5-fold cross-validated accuracy on `train` photos."""
    from inference.training.recipes import RECIPES
    from inference.training.train import Trainer

    annotated_images = load_annotated_images(context.load_labels("train", *TRAINING_DATASETS))
    folds = KFold(MASKNET_FOLD_COUNT, shuffle=True, random_state=0)
    sample_count = context.scale_count(MASKNET_SAMPLE_COUNT)
    accuracies = []
    for train_indices, test_indices in folds.split(annotated_images):
        training_images = [annotated_images[index] for index in train_indices]
        trainer = Trainer(training_images, BUNDLED_MODEL_DIRECTORY, lambda *_: None, 1, sample_count)
        model = trainer.train_from_scratch("masknet", RECIPES["masknet"])
        crops, is_masked = [], []
        for index in test_indices:
            annotated_image = annotated_images[index]
            for box, label in zip(annotated_image.boxes, annotated_image.labels, strict=True):
                if label in MASK_CLASSES and box[2] >= MIN_FACE_WIDTH:
                    crops.append(apply_clahe(crop_box(annotated_image.photo, box, 128), 3))
                    is_masked.append(label == "mask")
        is_predicted_masked = model.predict(np.array(crops), verbose=0).argmax(axis=1) == 0
        accuracies.append(np.mean(is_predicted_masked == is_masked))
    return pd.Series(accuracies).agg(["mean", "std"]).round(3).to_frame("accuracy")
