"""Render an evaluation as one self-contained HTML file."""

import base64
from collections.abc import Iterator
from pathlib import Path

import cv2
import jinja2
import pandas as pd
from plotly import graph_objects as go

from core.enums import VERDICTS
from inference.evaluation import metrics
from inference.evaluation.evaluation import Evaluation, describe_comparison

MAX_ERROR_EXAMPLES = 48
MAX_EXAMPLE_PIXELS = 512
FIGURE_LAYOUT = {
    "template": "plotly_white",
    "width": 400,
    "height": 400,
    "margin": {"l": 60, "r": 15, "t": 50, "b": 50},
}
REPORT_TEMPLATE = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)


def _build_unit_square_figure(
    trace: go.Scatter, title: str, x_title: str, y_title: str, *, has_diagonal: bool = True
) -> go.Figure:
    figure = go.Figure(trace)
    figure.update_layout(
        title=title, xaxis_title=x_title, yaxis_title=y_title, xaxis_range=[0, 1.02], yaxis_range=[0, 1.02]
    )
    if has_diagonal:
        figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"dash": "dot", "width": 1})
    return figure


def _build_confusion_matrix(rows: pd.DataFrame) -> go.Figure:
    counts = pd.crosstab(rows["label"], rows["verdict"])
    labels, verdicts = ([name for name in ("face", *VERDICTS) if name in axis] for axis in counts.axes)
    counts = counts.loc[labels, verdicts]
    shares = counts.div(counts.sum(axis=1), axis=0)
    heatmap = go.Heatmap(
        x=verdicts, y=labels, z=shares, text=counts, texttemplate="%{text}", colorscale="Blues", showscale=False
    )
    return go.Figure(heatmap).update_layout(
        title="Confusion matrix", xaxis_title="Predicted", yaxis_title="Labelled", yaxis_autorange="reversed"
    )


def _build_figures(evaluation: Evaluation) -> Iterator[go.Figure]:
    rows = evaluation.rows
    yield _build_confusion_matrix(rows)
    if evaluation.is_detection:
        precisions, recalls = metrics.compute_precision_recall_curve(rows)
        trace = go.Scatter(x=recalls, y=precisions)
        yield _build_unit_square_figure(trace, "Precision and recall", "Recall", "Precision", has_diagonal=False)
        return
    if curve := metrics.compute_roc_curve(rows):
        trace = go.Scatter(x=curve[0], y=curve[1])
        yield _build_unit_square_figure(trace, "ROC of the class mask", "False positive rate", "True positive rate")
    bins = metrics.compute_calibration_bins(rows)
    trace = go.Scatter(
        x=bins["confidence"],
        y=bins["accuracy"],
        text=bins["row_count"],
        mode="lines+markers+text",
        textposition="bottom right",
        cliponaxis=False,
    )
    yield _build_unit_square_figure(trace, "Calibration, with each bin's size", "Confidence", "Accuracy")


def _collect_error_examples(evaluation: Evaluation) -> Iterator[dict[str, object]]:
    """Yield the errors by descending confidence, at most one for each source photo."""
    errors = evaluation.rows.query("label != verdict").sort_values("confidence", ascending=False)
    name_column = next(column for column in ("source", "file", "event") if column in errors)
    for index in errors.drop_duplicates(name_column).index[:MAX_ERROR_EXAMPLES]:
        error, image = errors.loc[index], evaluation.render_image(index)
        if image is None:
            continue
        scale = min(1, MAX_EXAMPLE_PIXELS / max(image.shape))
        _, jpeg = cv2.imencode(".jpg", cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        yield {
            "name": error[name_column],
            "label": error["label"],
            "verdict": error["verdict"],
            "confidence": f"{error['confidence']:.0%}" if pd.notna(error["confidence"]) else "",
            "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
        }


def render_html(evaluation: Evaluation, scores: pd.DataFrame) -> str:
    plots = [
        figure.update_layout(FIGURE_LAYOUT).to_html(
            include_plotlyjs=index == 0, full_html=False, config={"displayModeBar": False}
        )
        for index, figure in enumerate(_build_figures(evaluation))
    ]
    return REPORT_TEMPLATE.render(
        evaluation=evaluation,
        is_weighted=evaluation.predictions["weight"].nunique() > 1,
        comparison=describe_comparison(scores) if "reference_verdict" in evaluation.predictions else None,
        table=scores.to_html(index=False, float_format="{:.3f}".format, na_rep="", border=0),
        plots=plots,
        errors=list(_collect_error_examples(evaluation)),
    )
