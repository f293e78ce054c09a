import cv2
import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from analysis.export.audit_sample import build_label_table
from etl.audit.labels import read_held_out_labels, read_labels
from etl.errors import InputError
from inference.detections import Detections
from inference.evaluation import intervals, metrics
from inference.evaluation.box_matching import match_detections
from inference.evaluation.evaluation import Evaluation, describe_comparison
from inference.evaluation.evaluators import evaluate_profile
from inference.profiles import DEFAULT_PROFILE
from inference.runtime.model_registry import ModelRegistry
from inference.training.datasets.missing_boxes import fill_missing_boxes

PREDICTIONS = pd.DataFrame(
    [
        ("mask", "mask", 0.9, 0.9),
        ("mask", "none", 0.4, 0.6),
        ("none", "none", 0.1, 0.9),
        ("none", "no_face", None, None),
        ("no_face", "none", 0.2, 0.8),
        ("no_face", "no_face", None, None),
    ],
    columns=["label", "verdict", "mask_probability", "confidence"],
).assign(weight=1.0)


def test_classification_metrics_match_a_worked_example():
    expected = {
        "n": 4,
        "accuracy": 0.5,
        "precision": 0.75,
        "recall": 0.5,
        "kappa": 0.2,
        "auc": 1,
        "coverage": 0.75,
        "ghosts": 0.5,
        "calibration_error": 0.4,
    }
    scores = metrics.compute_classification_metrics(PREDICTIONS)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_weighted_metrics_equal_those_of_repeated_rows():
    weights = [7, 2, 3, 1, 1, 4]
    weighted = metrics.compute_classification_metrics(PREDICTIONS.assign(weight=np.array(weights, float)))
    repeated_rows = PREDICTIONS.loc[PREDICTIONS.index.repeat(weights)].reset_index(drop=True)
    expected = metrics.compute_classification_metrics(repeated_rows)
    names = expected.keys() - {"n", "empty", "accuracy_low", "accuracy_high"}
    assert {name: weighted[name] for name in names} == pytest.approx({name: expected[name] for name in names})
    assert weighted["accuracy"] == pytest.approx(10 / 13)


def test_detection_metrics_match_a_worked_example():
    faces = [(0, 40, "mask"), (100, 40, "none"), (200, 40, "none"), (300, 40, "unknown")]
    rows = pd.DataFrame(faces, columns=["x", "w", "label"]).assign(y=0, h=40, path="a", file="a", set="s")
    detections = Detections.from_boxes([[x, 0, 40, 40] for x in (0, 500, 110, 300)], [0.9, 0.8, 0.7, 0.95])
    expected = {"n": 3, "iou": 1.6 / 3, "ap": (1 + 2 / 3) / 3, "precision": 2 / 3, "recall": 2 / 3, "f1": 2 / 3}
    assert metrics.compute_detection_metrics(match_detections(rows, detections)) == pytest.approx(expected)


@pytest.mark.parametrize("correct_count", [0, 31, 50])
def test_unweighted_accuracy_interval_is_agresti_coull(correct_count):
    interval = intervals.compute_accuracy_interval(np.arange(50) < correct_count, np.full(50, 3.0))
    assert interval == pytest.approx(proportion_confint(correct_count, 50, method="agresti_coull"))


def test_unweighted_difference_interval_is_bonett_price():
    # 10 gains and 2 losses in 98 pairs: p12 = 0.11 and p21 = 0.03, so 0.08 ± 1.96 * sqrt((0.14 - 0.08²) / 100).
    differences = np.repeat([1, -1, 0], [10, 2, 86])
    assert intervals.compute_difference_interval(differences, np.ones(98)) == pytest.approx((0.0084, 0.1516), abs=1e-4)


def test_difference_interval_covers_the_truth_in_stratified_samples():
    rng = np.random.default_rng(0)
    population_shares, sample_sizes = np.array([0.8, 0.15, 0.05]), np.array([80, 45, 25])
    gain_rates, loss_rates = np.array([0.01, 0.1, 0.4]), np.array([0.03, 0.02, 0.05])
    true_difference = population_shares @ (gain_rates - loss_rates)
    weights = np.repeat(population_shares / sample_sizes, sample_sizes)
    draws = rng.random((1000, sample_sizes.sum()))
    samples = (draws < gain_rates.repeat(sample_sizes)).astype(int) - (draws > 1 - loss_rates.repeat(sample_sizes))
    lows, highs = np.array([intervals.compute_difference_interval(sample, weights) for sample in samples]).T
    assert 0.94 <= np.mean((lows <= true_difference) & (true_difference <= highs)) <= 0.995


@pytest.mark.parametrize(
    ("new_errors", "old_errors", "expected_text"),
    [(0, 20, "are better"), (20, 0, "are worse"), (1, 2, "cannot tell them apart")],
)
def test_comparison_concludes_only_when_the_interval_excludes_zero(new_errors, old_errors, expected_text):
    def build_evaluation(error_count):
        verdicts = np.where(np.arange(100) < error_count, "none", "mask")
        rows = pd.DataFrame({"verdict": verdicts}).assign(
            label="mask", confidence=0.9, mask_probability=0.5, weight=1.0
        )
        return Evaluation("", rows, lambda _: None)

    scores = build_evaluation(new_errors).add_reference(build_evaluation(old_errors)).compute_scores()
    assert scores["difference"][0] == pytest.approx((old_errors - new_errors) / 100)
    assert expected_text in describe_comparison(scores)


def build_audit_items(labels):
    """Build the items of a day with 900 `mask` and 100 `none` verdicts, from five and three sampled events."""
    verdicts = ["mask"] * 5 + ["none"] * 3
    strata = [900] * 5 + [100] * 3
    return pd.DataFrame({"number": range(8), "photos": 2, "label": labels, "verdict": verdicts, "stratum": strata})


def test_export_keeps_each_event_in_its_split_as_labelling_continues():
    early = build_label_table(build_audit_items([None, "mask", "unsure", "mask", None, None, "no_face", None]))
    late = build_label_table(build_audit_items(["mask"] * 8))
    assert early.drop_duplicates("event")[["file", "label", "weight"]].to_numpy().tolist() == [
        ["1-0.jpg", "mask", 450],
        ["3-0.jpg", "mask", 450],
        ["6-0.jpg", "", 100],
    ]
    assert early["split"].tolist() == late[late["event"].isin(early["event"])]["split"].tolist()
    assert late.drop_duplicates("event")["split"].value_counts().to_dict() == {"dev": 5, "train": 3}
    assert build_label_table(build_audit_items([None] * 8)).empty


@pytest.fixture
def export_directory(tmp_path, photo_directory):
    """An export whose first photos show only a bystander. Two of its three `none` verdicts are labelled `mask`."""
    items = build_audit_items(["mask"] * 5 + ["mask", "mask", "none"])
    build_label_table(items).to_csv(tmp_path / "labels.csv", index=False)
    bystander_photo = cv2.imread(str(photo_directory / "no_face.jpg"))
    bystander_photo[-144:, :192] = cv2.resize(cv2.imread(str(photo_directory / "none.jpg")), (192, 144))
    for number, verdict in enumerate(items["verdict"]):
        cv2.imwrite(str(tmp_path / f"{number}-0.jpg"), bystander_photo)
        (tmp_path / f"{number}-1.jpg").write_bytes((photo_directory / f"{verdict}.jpg").read_bytes())
    return tmp_path


@pytest.mark.parametrize(
    ("split", "expected_count", "expected_accuracy"), [(None, 8, (900 + 100 / 3) / 1000), ("dev", 5, 950 / 1000)]
)
def test_evaluating_an_export_estimates_the_days_accuracy(export_directory, split, expected_count, expected_accuracy):
    labels = read_labels([export_directory], split)
    scores = evaluate_profile(labels, ModelRegistry(), DEFAULT_PROFILE, lambda *_: None).compute_scores().iloc[0]
    assert scores["n"] == expected_count
    assert scores["accuracy"] == pytest.approx(expected_accuracy)


def test_training_does_not_give_an_events_label_to_a_bystander(export_directory):
    labels = fill_missing_boxes(read_labels([export_directory], "train"), ModelRegistry().one_stage_detector)
    assert labels.dropna(subset="x")["file"].tolist() == ["1-1.jpg", "3-1.jpg", "6-1.jpg"]


def test_directory_without_a_split_column_holds_nothing_out(tmp_path):
    (tmp_path / "labels.csv").write_text("file,label\na.jpg,mask\n")
    assert read_held_out_labels([tmp_path]).empty
    assert len(read_labels([tmp_path], "train")) == 1


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,label\na.jpg,mask\nb.jpg,hat", "line 3: label is 'hat'"),
        ("file,label,x,y,w,h\na.jpg,mask,1,2,,4", "line 2: w is ''"),
        ("file,label,event,split,stratum,weight\n", "no labelled photo in the split 'dev'"),
        ("file,label,weight\na.jpg,mask,-2", "line 2: weight is '-2'"),
        ("file,label,event\na.jpg,mask,7\nb.jpg,none,7", "event is '7'.*one `label`"),
        ("file,label,event,split\na.jpg,mask,7,dev\nb.jpg,mask,7,train", "event is '7'.*one `split`"),
    ],
)
def test_invalid_labels_are_refused_with_line_and_value(tmp_path, text, expected_message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_labels([tmp_path], "dev")
