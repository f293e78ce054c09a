"""The result of an evaluation: predictions beside their labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from inference.errors import InferenceError
from inference.evaluation import metrics


@dataclass(frozen=True)
class Evaluation:
    title: str
    predictions: pd.DataFrame  # label, verdict, confidence, weight, `mask_probability` or `iou`, and further columns
    render_image: Callable[[int], np.ndarray | None]  # maps a row's index to an image for the report
    is_binary: bool = False  # whether `incorrect` counts as `none`

    @property
    def is_detection(self) -> bool:
        return "iou" in self.predictions

    @property
    def rows(self) -> pd.DataFrame:
        """The predictions, in the classes that are scored."""
        if not self.is_binary:
            return self.predictions
        columns = ("label", "verdict", "reference_verdict")
        return self.predictions.replace({column: {"incorrect": "none"} for column in columns})

    def add_reference(self, reference: Evaluation) -> Self:
        """Return a copy that is compared, row by row, with other models' evaluation of the same labels."""
        predictions = self.predictions.assign(reference_verdict=reference.predictions["verdict"])
        return replace(self, predictions=predictions, is_binary=self.is_binary or reference.is_binary)

    def compute_scores(self, slice_columns: Sequence[str] = ()) -> pd.DataFrame:
        """Return a row of metrics for all predictions, then one for each value of each of `slice_columns`."""
        rows = self.rows
        compute_metrics = (
            metrics.compute_detection_metrics if self.is_detection else metrics.compute_classification_metrics
        )
        records = [{"slice": "all", **compute_metrics(rows)}]
        for column in map(str.lower, slice_columns):
            if column not in rows:
                raise InferenceError(f"--slice {column}: the labels have no such column.")
            for value, slice_rows in rows.groupby(column):
                records.append({"slice": f"{column}={value}", **compute_metrics(slice_rows)})
        return pd.DataFrame(records)


def describe_comparison(scores: pd.DataFrame) -> str:
    """Summarise the paired difference in the first row of `scores`, which must come from a compared evaluation."""
    overall = scores.iloc[0]
    if pd.isna(overall.get("difference")):
        return "No label has a face, so accuracies cannot be compared."
    low, high = overall["difference_low"], overall["difference_high"]
    conclusion = "this sample cannot tell them apart"
    if low > 0:
        conclusion = "the new models are better"
    elif high < 0:
        conclusion = "the new models are worse"
    return (
        f"Accuracy is {overall['accuracy']:.1%} against {overall['reference_accuracy']:.1%} (n = {overall['n']:,}). "
        f"The paired difference is {100 * overall['difference']:+.1f} points "
        f"(95% interval {100 * low:+.1f} to {100 * high:+.1f}): {conclusion}."
    )
