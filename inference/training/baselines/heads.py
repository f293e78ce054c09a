"""The classical classifiers that Loey et al. and Aydemir et al. fit to a backbone's features."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from inference.training.baselines.keras_hub_backbones import OPSET

FOLD_COUNT = 10
# Aydemir et al. 2022, section 3.3. They try every count from 100 to 500; every twentieth is as good.
RELIEF_THRESHOLD, FEATURE_COUNTS = 0.01, range(100, 501, 20)
MAX_RELIEF_SAMPLES = 1500  # faces; ReliefF is quadratic in this count

type Folds = list[tuple[np.ndarray, np.ndarray]]
type HeadFactory = Callable[[np.ndarray, np.ndarray, Folds], Any]  # (features, classes, folds) to an unfitted head


def split_folds(classes: np.ndarray, groups: np.ndarray) -> Folds:
    """Return stratified folds in which each of `groups` is wholly in the training or the test part."""
    return list(StratifiedGroupKFold(FOLD_COUNT, shuffle=True, random_state=0).split(classes, classes, groups))


def _calibrate_classifier(classifier: Any, folds: Folds) -> Any:
    return CalibratedClassifierCV(classifier, cv=folds, ensemble=False)


def build_linear_svm(_features: np.ndarray, _classes: np.ndarray, folds: Folds) -> Any:
    return make_pipeline(StandardScaler(), _calibrate_classifier(SVC(kernel="linear"), folds))


def build_decision_tree(*_: object) -> Any:
    return DecisionTreeClassifier(criterion="entropy", random_state=0)


def build_voting_ensemble(_features: np.ndarray, _classes: np.ndarray, folds: Folds) -> Any:
    """Build Loey et al.'s ensemble. Its linear regression is a ridge regression, since features outnumber faces."""
    voters = {
        "neighbours": KNeighborsClassifier(),
        "linear": _calibrate_classifier(RidgeClassifier(alpha=1000), folds),
        "logistic": LogisticRegression(max_iter=1000),
    }
    return make_pipeline(
        StandardScaler(), VotingClassifier(list(voters.items()), voting="soft", flatten_transform=False)
    )


def _create_cubic_svc() -> SVC:
    return SVC(kernel="poly", degree=3, coef0=1)


def _compute_relief_weights(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    from skrebate import ReliefF

    indices = np.random.default_rng(0).permutation(len(classes))[:MAX_RELIEF_SAMPLES]
    relief = ReliefF(n_neighbors=10).fit(features[indices].astype(float), classes[indices])
    return np.asarray(relief.feature_importances_)


def select_features(features: np.ndarray, classes: np.ndarray, folds: Folds) -> np.ndarray:
    """Return feature indices by thresholded iterative ReliefF.

    Features above RELIEF_THRESHOLD are ranked again, and the prefix with the best cross-validated accuracy is kept.
    """
    weights = _compute_relief_weights(features, classes)
    candidate_count = max(FEATURE_COUNTS[0], (weights > RELIEF_THRESHOLD).sum())
    candidates = np.argsort(-weights)[:candidate_count]
    ranked = candidates[np.argsort(-_compute_relief_weights(features[:, candidates], classes))]

    def compute_accuracy(feature_count: int) -> float:
        estimator = make_pipeline(StandardScaler(), _create_cubic_svc())
        return float(cross_val_score(estimator, features[:, ranked[:feature_count]], classes, cv=folds).mean())

    feature_counts = sorted({min(count, len(ranked)) for count in FEATURE_COUNTS})
    return ranked[: max(feature_counts, key=compute_accuracy)]


def build_cubic_svm(features: np.ndarray, classes: np.ndarray, folds: Folds) -> Any:
    selected_indices = select_features(features, classes, folds).tolist()
    selector = ColumnTransformer([("selected", StandardScaler(), selected_indices)])
    return make_pipeline(selector, _calibrate_classifier(_create_cubic_svc(), folds))


def attach_head(head: Any, extractor: onnx.ModelProto) -> onnx.ModelProto:
    """Append the fitted `head` to the feature `extractor`, giving one graph from images to log probabilities."""
    from skl2onnx import to_onnx

    example = np.zeros((1, head.n_features_in_), np.float32)
    head_model = to_onnx(head, example, options={"zipmap": False}, target_opset={"": OPSET, "ai.onnx.ml": 2})
    graph = head_model.graph
    graph.initializer.append(numpy_helper.from_array(np.array(1e-6, np.float32), "epsilon"))
    graph.node.append(helper.make_node("Max", ["probabilities", "epsilon"], ["clipped"]))
    graph.node.append(helper.make_node("Log", ["clipped"], ["logits"]))
    graph.ClearField("output")
    graph.output.append(helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [None, len(head.classes_)]))
    head_model = compose.add_prefix(head_model, "head/")
    merged = compose.merge_graphs(extractor.graph, head_model.graph, [(extractor.graph.output[0].name, "head/X")])
    return helper.make_model(merged, opset_imports=extractor.opset_import, ir_version=extractor.ir_version)
