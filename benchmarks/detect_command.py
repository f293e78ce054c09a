"""Latency and accuracy of `maskmap detect` and its options."""

import json
import sys
import time
from collections import defaultdict
from importlib import import_module
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from benchmarks.context import (
    DEV_SEED,
    MASKMAP_COMMAND,
    BenchmarkContext,
    run_command,
    run_server,
    summarize_latencies,
    time_command,
)
from inference.detections import Detections
from inference.evaluation.box_matching import match_detections
from inference.evaluation.labelled_dataset import BOX_COLUMNS, read_image
from inference.evaluation.metrics import compute_detection_metrics
from inference.media.distancing import find_close_pairs, find_distance_violations
from inference.media.image_prediction import HAND_OCCLUSION_THRESHOLD, predict_faces
from inference.runtime.model_registry import ModelRegistry

PEER_MIN_SCORE = 0.01  # a lower threshold can only raise a peer's average precision
HEAD_KEYPOINTS, SHOULDER_KEYPOINTS = slice(0, 5), slice(5, 7)  # in COCO's order


def benchmark_latency(context: BenchmarkContext) -> pd.DataFrame:
    """Time the command's start-up, and one turnstile photo by the command and by REST."""
    delivery = context.build_delivery(context.scale_count(2000, minimum=200), DEV_SEED)
    photo_paths = sorted(delivery.glob("photos/*-4.jpg"))[:100]
    latencies = {
        "maskmap --help": [time_command(*MASKMAP_COMMAND, "--help") for _ in range(10)],
        "maskmap detect": [time_command(*MASKMAP_COMMAND, "detect", path) for path in photo_paths[:10]],
    }
    with context.create_city() as home, run_server(home) as (client, _):
        responses = [client.post("/api/judge", files={"photos": path.read_bytes()}) for path in photo_paths]
    latencies["POST /api/judge"] = [response.raise_for_status().elapsed.total_seconds() for response in responses]
    return summarize_latencies(latencies)


def _match_class(annotations: pd.DataFrame, faces: list[tuple], label: str) -> pd.DataFrame:
    """Match the `(box, label, score)` items of `faces` that have `label` to one image's `annotations`."""
    opposite_label = "none" if label == "mask" else "mask"
    ground_truth = annotations[annotations["label"] != opposite_label].replace({"label": {"incorrect": "unknown"}})
    placeholder = annotations[:1].assign(x=np.nan)  # identifies the image even if it has no face of this class
    boxes = [box for box, face_label, _ in faces if face_label == label]
    scores = [score for _, face_label, score in faces if face_label == label]
    return match_detections(pd.concat([ground_truth, placeholder]), Detections.from_boxes(boxes, scores))


def benchmark_crowds(context: BenchmarkContext) -> pd.DataFrame:
    """Compute average precision on ILC's `dev` images, ignoring `incorrect` faces, a class that the peers lack."""
    sys.path.append(str(context.data_directory / "tools"))
    peers = {name: import_module("peer").Peer(path) for name, path in context.get_peers().items()}
    models = ModelRegistry()
    matches = defaultdict(list)
    for _, annotations in context.load_labels("dev", "ilc").groupby("path"):
        path = annotations["path"].iloc[0]
        faces_by_system = {name: peer.detect_faces(read_image(path), PEER_MIN_SCORE) for name, peer in peers.items()}
        predictions = predict_faces(path.read_bytes(), models)
        faces_by_system["maskmap"] = list(
            zip(predictions.boxes, predictions.attributes["label"], predictions.scores, strict=True)
        )
        for name, faces in faces_by_system.items():
            for label in ("mask", "none"):
                matches[name, label].append(_match_class(annotations, faces, label))
    rows = {key: compute_detection_metrics(pd.concat(tables)) for key, tables in matches.items()}
    return pd.DataFrame(rows).T[["n", "ap"]].round(3)


def benchmark_false_positives(context: BenchmarkContext) -> pd.Series:
    """Count the faces that `detect` reports in `dev` images that contain none."""
    paths = context.load_labels("dev", "no_faces", "no_faces_more", "no_faces_objects")["path"].unique()
    models = ModelRegistry()
    face_count = sum(len(predict_faces(path.read_bytes(), models)) for path in paths)
    return pd.Series({"images": len(paths), "faces": face_count})


def _predict_hand_probabilities(faces: pd.DataFrame) -> np.ndarray:
    images_and_boxes = list(zip(map(read_image, faces["path"]), faces[BOX_COLUMNS].to_numpy(float), strict=True))
    return ModelRegistry().get_classifier("hand").predict_probabilities(images_and_boxes)[:, 0]


def benchmark_hands(context: BenchmarkContext) -> pd.Series:
    """Score the hand occlusion classifier on the labelled boxes of MAFA's `dev` faces."""
    faces = context.load_labels("dev", "mafa").query("label != 'unknown'")
    has_hand, is_unmasked = faces["occluder"] == "body", faces["label"] == "none"
    probabilities = _predict_hand_probabilities(faces)
    is_flagged = probabilities > HAND_OCCLUSION_THRESHOLD
    ilc_faces = context.load_labels("dev", "ilc").query("label != 'unknown' and w >= 36")
    scores = {
        "positives": has_hand.sum(),
        "negatives": (~has_hand).sum(),
        "balanced accuracy": metrics.balanced_accuracy_score(has_hand, is_flagged),
        "balanced accuracy, unmasked": metrics.balanced_accuracy_score(has_hand[is_unmasked], is_flagged[is_unmasked]),
        "recall": metrics.recall_score(has_hand, is_flagged),
        "AUC": metrics.roc_auc_score(has_hand, probabilities),
        "share flagged in ILC": (_predict_hand_probabilities(ilc_faces) > HAND_OCCLUSION_THRESHOLD).mean(),
    }
    return pd.Series(scores).round(3)


def _assign_faces(keypoints: np.ndarray, boxes: np.ndarray) -> dict[int, int]:
    """Map indices of `keypoints` (people, 17, 3) to the index of a box within one box height of the person's head."""
    head_keypoints = keypoints[:, HEAD_KEYPOINTS]
    is_unlabelled = head_keypoints[..., [2, 2]] == 0
    head_centres = np.ma.masked_where(is_unlabelled, head_keypoints[..., :2]).mean(axis=1).filled(1e6)
    box_centres = boxes[:, :2] + boxes[:, 2:] / 2
    distances = np.linalg.norm(head_centres[:, None] - box_centres, axis=-1) / boxes[:, 3]
    assignments = zip(*linear_sum_assignment(distances.clip(max=1)), strict=True)
    return {int(person): int(face) for person, face in assignments if distances[person, face] < 1}


def benchmark_distancing(context: BenchmarkContext) -> pd.Series:
    """Score distance violations against the same rule applied to COCO's shoulder keypoints, per pair of people."""
    (directory,) = context.get_dataset_paths("coco_people")
    labels, models = pd.read_csv(directory / "labels.csv"), ModelRegistry()
    pairs = []
    for file_name, keypoints_json in zip(labels["file"], labels["keypoints"], strict=True):
        keypoints = np.array(json.loads(keypoints_json), float).reshape(-1, 17, 3)
        keypoints = keypoints[(keypoints[:, SHOULDER_KEYPOINTS, 2] > 0).all(axis=1)]
        shoulders = keypoints[:, SHOULDER_KEYPOINTS, :2]
        is_close = find_close_pairs(shoulders.mean(axis=1), np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1))
        boxes = predict_faces((directory / file_name).read_bytes(), models).boxes
        violations, face_indices = find_distance_violations(boxes), _assign_faces(keypoints, boxes)
        for first, second in combinations(range(len(keypoints)), 2):
            both_detected = first in face_indices and second in face_indices
            is_violation = both_detected and violations[face_indices[first], face_indices[second]]
            pairs.append((is_close[first, second], is_violation, both_detected))
    expected, predicted, is_detected = np.array(pairs, bool).T
    scores = {"pairs": len(expected), "close pairs": expected.sum(), "pairs with both faces": is_detected.sum()}
    for subset_name, subset in (("all", np.ones_like(is_detected)), ("both faces", is_detected)):
        scores[f"{subset_name}: accuracy"] = metrics.accuracy_score(expected[subset], predicted[subset])
        scores[f"{subset_name}: precision"] = metrics.precision_score(expected[subset], predicted[subset])
        scores[f"{subset_name}: recall"] = metrics.recall_score(expected[subset], predicted[subset])
    return pd.Series(scores).round(3)


def _enlarge_video(path: Path, output_directory: Path) -> Path:
    """Write a copy of the video at `path` at 1080p, and return its path."""
    output_path, capture = output_directory / f"{path.stem}-1080p.mp4", cv2.VideoCapture(str(path))
    frame_rate, size = capture.get(cv2.CAP_PROP_FPS), (1920, 1080)
    writer = cv2.VideoWriter(str(output_path), cv2.VideoWriter.fourcc(*"mp4v"), frame_rate, size)
    while capture.grab():
        writer.write(cv2.resize(capture.retrieve()[1], size))
    writer.release()
    return output_path


def benchmark_video(context: BenchmarkContext) -> pd.DataFrame:
    """Time the whole `maskmap detect VIDEO --draw` on each video, and on a copy of the last at 1080p."""
    rows, paths = {}, sorted((context.data_directory / "videos").glob("*.mp4"))
    for path in (*paths, _enlarge_video(paths[-1], context.work_directory)):
        capture = cv2.VideoCapture(str(path))
        start_time = time.perf_counter()
        csv_text = run_command(*MASKMAP_COMMAND, "detect", path, "--draw", context.work_directory / "annotated")
        rows[path.name] = {
            "elapsed seconds": time.perf_counter() - start_time,
            "video seconds": capture.get(cv2.CAP_PROP_FRAME_COUNT) / capture.get(cv2.CAP_PROP_FPS),
            "tracks": len(csv_text.splitlines()) - 1,
        }
    return pd.DataFrame(rows).T.round(1)
