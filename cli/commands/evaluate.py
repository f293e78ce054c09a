"""The `maskmap evaluate` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cli import dependencies
from cli.console import print_stderr, show_progress
from cli.options import DetectorName, ModelDirectoryOption, ProfileOption, QualityFilterOption
from cli.output import open_output
from core.errors import UsageError
from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.profiles import BASELINE_NAMES
from inference.runtime.devices import get_cpu_count

app = typer.Typer()

ClassifierName = StrEnum("ClassifierName", ("classifier", "expert", "masknet", *BASELINE_NAMES))  # type: ignore[misc]


@app.command("evaluate")
def evaluate_models(
    context: typer.Context,
    sources: Annotated[
        list[Path], typer.Argument(metavar="DIRECTORY...", help="With a labels.csv; or one delivery with a truth.csv.")
    ],
    output_path: Annotated[Path, typer.Option("--out", help="The report to write.")] = Path("evaluation.html"),
    profile: ProfileOption = None,
    detectors: Annotated[
        list[DetectorName] | None, typer.Option("--detector", help="Score its boxes. Several are fused.")
    ] = None,
    quality_filter: QualityFilterOption = None,
    classifier: Annotated[
        ClassifierName | None, typer.Option(help="Score it on the labels' boxes, or within a profile.", metavar="NAME")
    ] = None,
    split: Annotated[str, typer.Option(help="The value of the labels' split column to score, or all.")] = "dev",
    slices: Annotated[list[str] | None, typer.Option("--slice", metavar="COLUMN", help="May be repeated.")] = None,
    models: ModelDirectoryOption = None,
    reference: Annotated[
        str | None,
        typer.Option("--against", metavar="DIRECTORY", help="Compare with these models; or `bundled`."),
    ] = None,
) -> None:
    """Score a profile, a detector or a classifier, in one HTML report."""
    from etl.audit.ground_truth import evaluate_delivery
    from etl.audit.labels import read_labels
    from etl.delivery.delivery_files import find_table
    from inference.evaluation import evaluators, report
    from inference.evaluation.evaluation import Evaluation, describe_comparison
    from inference.runtime.model_registry import ModelRegistry

    settings = dependencies.load_settings(context)
    has_only_truth = (sources[0] / "truth.csv").exists() and not (sources[0] / "labels.csv").exists()
    is_delivery = has_only_truth or (sources[0].is_dir() and bool(find_table(sources[0], "captures")))
    scores_profile = bool(profile or is_delivery or not (detectors or classifier))
    if (classifier and detectors) or (scores_profile and classifier and classifier not in BASELINE_NAMES):
        raise UsageError(f"--classifier {classifier} cannot be scored with --detector, --profile or a delivery.")
    if is_delivery and (len(sources) > 1 or (detectors and not profile)):
        raise UsageError("A delivery has no boxes, so it scores only a profile. Name one delivery.")
    if reference and detectors and not scores_profile:
        raise UsageError("--against compares accuracies, so it needs a profile or a classifier, not --detector.")
    if scores_profile:
        inference_profile = dependencies.build_profile(profile, detectors, quality_filter, classifier)
    else:
        inference_profile = dependencies.build_profile(profile, None, quality_filter)

    def evaluate_directory(model_directory: Path) -> Evaluation:
        with show_progress("Scoring") as progress:
            if is_delivery:
                with dependencies.create_executor(settings, model_directory, inference_profile) as executor:
                    return evaluate_delivery(sources[0], executor, dependencies.build_input_options(settings), progress)
            registry = ModelRegistry(model_directory, get_cpu_count())
            labels = read_labels(sources, None if split == "all" else split)
            if scores_profile:
                return evaluators.evaluate_profile(labels, registry, inference_profile, progress)
            if detectors:
                return evaluators.evaluate_detector(labels, registry, tuple(map(str, detectors)), progress)
            return evaluators.evaluate_classifier(labels, registry, str(classifier), progress)

    with open_output(output_path) as stream:
        evaluation = evaluate_directory(models or settings.model_directory)
        if reference:
            reference_directory = BUNDLED_MODEL_DIRECTORY if reference == "bundled" else Path(reference)
            evaluation = evaluation.add_reference(evaluate_directory(reference_directory))
        scores = evaluation.compute_scores(slices or ())
        stream.write(report.render_html(evaluation, scores).encode())
    print(scores.to_csv(index=False, float_format="%.4f"), end="")
    if reference:
        print_stderr(describe_comparison(scores))
    print_stderr(f"Wrote {output_path}. It shows people's faces, so share it with care.")
