"""The confusion matrices from which the unaudited corrected rate starts, and that rate's error on other faces."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from analysis.statistics.confusion_prior import AUDITED_VERDICTS, ConfusionPrior, load_confusion_prior
from analysis.statistics.error_models import EMPTY_SCENE_RATIO, ErrorModel
from analysis.statistics.misclassification_correction import correct_counts
from benchmarks.cameras import classify_delivery
from benchmarks.context import BenchmarkContext
from benchmarks.holdout import (
    SMALL_FACE_SIZES,
    build_holdout_delivery,
    build_photo_delivery,
    build_portrait_delivery,
    build_tuning_delivery,
)
from core.enums import Verdict
from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.profiles import PROFILES

TRUE_RATES = (0.02, 0.2, 0.6, 0.95)
INCORRECT_SHARE = 0.25  # of the unmasked passengers, as in make_delivery.py
PASSENGER_COUNT = 1e6  # so that an interval shows the error of the matrix alone
FOLD_COUNT = 5
BOOTSTRAP_COUNT = 1000

type Sources = dict[str, dict[str, list[float]]]


def benchmark_confusion(context: BenchmarkContext) -> pd.Series:
    """Write confusion_matrices.json to the work directory, to replace the bundled one when weights change."""
    entries = [_build_entry(name, *_classify_sources(context, name)) for name in PROFILES]
    _write_entries(context, entries)
    return pd.Series({entry["profile"]: entry["model_ids"] for entry in entries})


def benchmark_correction(context: BenchmarkContext) -> pd.DataFrame:
    """The default profile's unaudited corrected rate, in percent, on faces that are not in its matrix.

    `face_error` is the 95% margin that the check's own few faces put on `corrected`. The matrix is measured anew, and
    written to confusion_matrices.json in the work directory, beside the bundled matrices of the other profiles.
    """
    ordinary_events, other_events = _classify_sources(context, "default")
    entry = _build_entry("default", ordinary_events, other_events)
    bundled_entries = json.loads((BUNDLED_MODEL_DIRECTORY / "confusion_matrices.json").read_text())
    _write_entries(context, [entry, *(other for other in bundled_entries if other["profile"] != "default")])

    tuning_events = classify_delivery(context, build_tuning_delivery(context))
    tables = {
        "cross-fitted": _cross_fit_rates(ordinary_events, other_events),
        "tuning half": _correct_rates(_fit_prior(entry), tuning_events),
        "tuning half, bundled matrix": _correct_rates(load_confusion_prior(entry["model_ids"][0]), tuning_events),
    }
    return (100 * pd.concat(tables, names=["check", "true rate"])).round(1)


def _classify_sources(context: BenchmarkContext, profile_name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the events of the ordinary camera and of the others, named in `group`. Slow profiles get one delivery."""
    if profile_name == "default":
        ordinary_paths = [build_holdout_delivery(context, "near", 3000), build_portrait_delivery(context)]
    else:
        ordinary_paths = [build_holdout_delivery(context, "short", 600)]
    events = pd.concat([classify_delivery(context, path, profile_name) for path in ordinary_paths])
    is_empty = events["label"] == Verdict.NO_FACE
    events["group"] = events["source"].str.partition("/")[0].mask(is_empty, "empty scenes")
    if profile_name != "default":
        return events, events[:0]
    # camera_desk is left out, since most of its unmasked faces are staged behind an object.
    other_paths = {
        "small faces": build_holdout_delivery(context, "small", 1000, "--size", SMALL_FACE_SIZES),
        "camera_car": build_photo_delivery(context, "camera_car"),
        "selfies": build_photo_delivery(context, "selfies", one_vehicle=False),  # its people recur in `train`
    }
    return events, pd.concat(classify_delivery(context, path).assign(group=name) for name, path in other_paths.items())


def _compute_photo_shares(events: pd.DataFrame) -> pd.DataFrame:
    """Return the verdict shares of each label and source photo, whose events together are one observation."""
    shares = pd.crosstab([events["label"], events["source"].astype(str)], events["verdict"], normalize="index")
    return shares.reindex(columns=list(AUDITED_VERDICTS), fill_value=0)


def _count_confusions(events: pd.DataFrame) -> Sources:
    """Return the verdict counts of each group and true class, in source photos."""
    sources = {}
    for name, group_events in events.groupby("group"):
        counts = _compute_photo_shares(group_events).groupby("label").sum().round(2)
        sources[str(name)] = {str(label): row.tolist() for label, row in counts.iterrows()}
    return sources


def _build_entry(profile_name: str, ordinary_events: pd.DataFrame, other_events: pd.DataFrame) -> dict[str, Any]:
    return {
        "profile": profile_name,
        "model_ids": [PROFILES[profile_name].compute_model_id(BUNDLED_MODEL_DIRECTORY)],
        "sources": _count_confusions(ordinary_events),
        "spread_sources": _count_confusions(other_events),
    }


def _write_entries(context: BenchmarkContext, entries: list[dict[str, Any]]) -> None:
    lines = ",\n".join(json.dumps(entry) for entry in entries)
    (context.work_directory / "confusion_matrices.json").write_text(f"[\n{lines}\n]\n")


def _fit_prior(entry: Mapping[str, Any]) -> ConfusionPrior:
    return ConfusionPrior.from_sources(entry["sources"], entry["spread_sources"])


def _cross_fit_rates(ordinary_events: pd.DataFrame, other_events: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over folds of `_correct_rates`, each with the matrix of the other folds' photos."""
    photos = ordinary_events.sort_values(["label", "source"]).drop_duplicates("source")["source"].to_numpy()
    tables = []
    for fold_index in range(FOLD_COUNT):
        fold_photos = photos[fold_index::FOLD_COUNT]
        is_checked = ordinary_events["source"].isin(fold_photos)
        sources = _count_confusions(ordinary_events[~is_checked])
        spread_sources = _count_confusions(other_events[~other_events["source"].isin(fold_photos)])
        tables.append(_correct_rates(ConfusionPrior.from_sources(sources, spread_sources), ordinary_events[is_checked]))
    folds = pd.concat(tables).groupby(level=0, sort=False)
    face_errors = folds["face_error"].agg(np.linalg.norm) / FOLD_COUNT
    return folds.mean().assign(face_error=face_errors)


def _correct_rates(prior: ConfusionPrior, events: pd.DataFrame) -> pd.DataFrame:
    """Return the estimates for a city whose passengers are the faces of `events`, reweighted to each of TRUE_RATES."""
    rng = np.random.default_rng(0)
    photo_shares = _compute_photo_shares(events)
    class_matrices = []  # each (1 + BOOTSTRAP_COUNT, verdicts): as measured, then with the photos resampled
    for label in AUDITED_VERDICTS:
        shares = photo_shares.loc[label].to_numpy()
        resampled_shares = shares[rng.integers(len(shares), size=(BOOTSTRAP_COUNT, len(shares)))]
        class_matrices.append(np.vstack([shares.mean(axis=0), resampled_shares.mean(axis=1)]))

    rows = {}
    for rate in TRUE_RATES:
        class_shares = [rate, (1 - rate) * INCORRECT_SHARE, (1 - rate) * (1 - INCORRECT_SHARE), EMPTY_SCENE_RATIO]
        counts = PASSENGER_COUNT * np.tensordot(class_shares, class_matrices, axes=1)[:, :3]
        corrected = correct_counts(counts[:, None], [ErrorModel.from_prior(prior, counts[0])], counts.sum(axis=1))
        estimate, lower_bound, upper_bound = (values[0, 0] for values in corrected.compute_intervals())
        rows[f"{rate:.0%}"] = {
            "rate": counts[0, 0] / counts[0].sum(),
            "corrected": estimate,
            "low": lower_bound,
            "high": upper_bound,
            "width": upper_bound - lower_bound,
            "face_error": np.ptp(np.quantile(corrected.shares[1:, 0], [0.025, 0.975])) / 2,
        }
    return pd.DataFrame(rows).T
