"""Classification and detection metrics. Their keys are the column names that `maskmap evaluate` prints."""

import warnings

import numpy as np
import pandas as pd
from sklearn import metrics

from core.enums import MASK_CLASSES, Verdict
from inference.evaluation.intervals import compute_accuracy_interval, compute_difference_interval

CALIBRATION_BINS = np.linspace(0, 1, 11)
INTERVAL_COLUMNS = ["accuracy_low", "accuracy_high"]
COMPARISON_COLUMNS = ["reference_accuracy", "difference", "difference_low", "difference_high"]


def _compute_weighted_share(is_selected: pd.Series, weights: pd.Series) -> float:
    return float(np.average(is_selected, weights=weights)) if len(weights) else np.nan


def compute_classification_metrics(rows: pd.DataFrame) -> dict[str, float]:
    """Compute weighted metrics from `label`, `verdict`, `confidence`, `mask_probability` and `weight`.

    They cover the rows labelled with a face, where a missed face is an error. `ghosts` is the false detection rate of
    the rows labelled `no_face`. Rows with a `reference_verdict` also give COMPARISON_COLUMNS.
    """
    faces, empty_rows = rows[rows["label"].isin(MASK_CLASSES)], rows[rows["label"] == Verdict.NO_FACE]
    false_detection_rate = _compute_weighted_share(empty_rows["verdict"].isin(MASK_CLASSES), empty_rows["weight"])
    scores = {"n": len(faces), "empty": len(empty_rows), "ghosts": false_detection_rate}
    if faces.empty:
        return scores
    labels, verdicts, weights = faces["label"].to_numpy(str), faces["verdict"].to_numpy(str), faces["weight"].to_numpy()
    class_names = [name for name in MASK_CLASSES if name in labels]
    has_several_classes = len(class_names) > 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a slice may have only one class, for which some metrics are undefined
        precisions, recalls, f1_scores, _ = metrics.precision_recall_fscore_support(
            labels, verdicts, labels=class_names, sample_weight=weights, zero_division=0
        )
        mcc = metrics.matthews_corrcoef(labels, verdicts, sample_weight=weights) if has_several_classes else np.nan
        kappa = metrics.cohen_kappa_score(labels, verdicts, sample_weight=weights) if has_several_classes else np.nan
    scores |= {
        "accuracy": metrics.accuracy_score(labels, verdicts, sample_weight=weights),
        "precision": precisions.mean(),
        "recall": recalls.mean(),
        "f1": f1_scores.mean(),
        "mcc": mcc,
        "kappa": kappa,
        "auc": _compute_auc(faces),
        "coverage": _compute_weighted_share(faces["verdict"].isin(MASK_CLASSES), faces["weight"]),
        "read_as_mask": _compute_weighted_share(faces["verdict"] == Verdict.MASK, faces["weight"]),
        "calibration_error": compute_calibration_error(rows),
    }
    scores |= {f"recall_{name}": recall for name, recall in zip(class_names, recalls, strict=True)}
    scores |= zip(INTERVAL_COLUMNS, compute_accuracy_interval(labels == verdicts, weights), strict=True)
    if "reference_verdict" in faces:
        scores |= _compare_accuracy(labels == verdicts, labels == faces["reference_verdict"].to_numpy(str), weights)
    return scores


def _compare_accuracy(
    is_correct: np.ndarray, is_reference_correct: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    differences = is_correct.astype(int) - is_reference_correct
    reference_accuracy = float(np.average(is_reference_correct, weights=weights))
    difference = float(np.average(differences, weights=weights))
    values = (reference_accuracy, difference, *compute_difference_interval(differences, weights))
    return dict(zip(COMPARISON_COLUMNS, values, strict=True))


def compute_roc_curve(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the false and true positive rates for `mask` among detected faces, or None if only one class occurs."""
    judged = rows[rows["label"].isin(MASK_CLASSES) & rows["verdict"].isin(MASK_CLASSES)]
    is_mask = judged["label"] == Verdict.MASK
    if is_mask.nunique() < 2:
        return None
    probabilities = judged["mask_probability"].astype(float)
    false_positive_rates, true_positive_rates, _ = metrics.roc_curve(
        is_mask, probabilities, sample_weight=judged["weight"]
    )
    return false_positive_rates, true_positive_rates


def _compute_auc(rows: pd.DataFrame) -> float:
    curve = compute_roc_curve(rows)
    return float(metrics.auc(*curve)) if curve else np.nan


def compute_calibration_bins(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each confidence decile's weighted mean `confidence` and `accuracy`, its `weight` and its `row_count`."""
    judged = rows[rows["verdict"].isin(MASK_CLASSES)].astype({"confidence": float})
    terms = pd.DataFrame(
        {
            "confidence": judged["weight"] * judged["confidence"],
            "accuracy": judged["weight"] * (judged["verdict"] == judged["label"]),
            "weight": judged["weight"],
            "row_count": 1,
        }
    )
    sums = terms.groupby(pd.cut(judged["confidence"], CALIBRATION_BINS.tolist())).sum()
    return sums.assign(confidence=sums["confidence"] / sums["weight"], accuracy=sums["accuracy"] / sums["weight"])


def compute_calibration_error(rows: pd.DataFrame) -> float:
    """Return the expected calibration error."""
    bins = compute_calibration_bins(rows)
    if bins.empty:
        return np.nan
    return float(np.average((bins["confidence"] - bins["accuracy"]).abs(), weights=bins["weight"]))


def compute_precision_recall_curve(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the precision and recall after each detection, by descending confidence."""
    detections = rows.dropna(subset="confidence").sort_values("confidence", ascending=False)
    true_positive_counts = (detections["label"] == "face").cumsum().to_numpy()
    face_count = (rows["label"] == "face").sum()
    return true_positive_counts / np.arange(1, len(detections) + 1), true_positive_counts / max(1, face_count)


def compute_detection_metrics(rows: pd.DataFrame) -> dict[str, float]:
    """Compute metrics from the rows of `match_detections`.

    `iou` counts a missed face as 0, and `ap` is PASCAL VOC's all-point average precision.
    """
    is_face, is_detected = rows["label"] == "face", rows["verdict"] == "face"
    true_positive_count = (is_face & is_detected).sum()
    precision = true_positive_count / max(1, is_detected.sum())
    recall = true_positive_count / max(1, is_face.sum())
    precisions, recalls = compute_precision_recall_curve(rows)
    interpolated_precisions = np.maximum.accumulate(precisions[::-1])[::-1]
    return {
        "n": int(is_face.sum()),
        "iou": rows["iou"][is_face].mean(),
        "ap": float(np.diff(recalls, prepend=0) @ interpolated_precisions),
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / max(precision + recall, 1e-9),
    }
