"""The three figures that head a page or a report: the rate, its change, and the share of each verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from analysis.presentation import colours, formatters, summary_text
from analysis.presentation.context import PresentationContext
from analysis.presentation.estimates import (
    ChangeClass,
    Estimate,
    Row,
    classify_change,
    get_change,
    get_rate,
    get_single_row,
)
from core.selection import Selection


@dataclass(frozen=True)
class Note:
    text: str
    kind: Literal["plain", "caution", "audited", "unaudited"] = "plain"


@dataclass(frozen=True)
class Share:
    label: str
    value: float
    text: str
    interval: str
    colour: str


@dataclass(frozen=True)
class Metric:
    """It has either a formatted `value` or `shares`."""

    name: str
    title: str
    value: str = ""
    notes: Sequence[Note] = ()
    unit: str = ""
    change_class: str = ""  # the lowercase name of a ChangeClass
    shares: Sequence[Share] = ()


def _build_notes(*texts: str) -> list[Note]:
    return [Note(text) for text in texts if text]


def _build_missing_metric(name: str, title: str, reason: str) -> Metric:
    return Metric(name, title, formatters.MISSING_VALUE, [Note(reason)])


def _build_rate_metric(context: PresentationContext, selection: Selection, row: Row) -> Metric:
    t = context.translator
    title = formatters.format_period(context, selection)
    rate = get_rate(row)
    if not rate.is_known:
        return _build_missing_metric("rate", title, formatters.describe_missing_rate(context, row))
    notes = [
        Note(formatters.format_uncertainty(context, row)),
        Note(formatters.format_audit_status(context, row), row.audit),
        *_build_notes(summary_text.describe_provisional_days(context, selection)),
        *(Note(flag, "caution") for flag in formatters.format_quality_flags(context, row)),
    ]
    return Metric("rate", title, t.format_percent(rate.value), notes, unit=t("wore a mask properly"))


def _build_change_metric(context: PresentationContext, baseline: Selection, row: Row) -> Metric:
    t = context.translator
    title = t("Change, like for like")
    change_class = classify_change(row)
    baseline_gap = formatters.describe_baseline_gap(context, baseline)
    if change_class is ChangeClass.UNAVAILABLE:
        return _build_missing_metric("change", title, baseline_gap or formatters.describe_change(context, row)[0])
    notes = _build_notes(
        t(
            "from {rate} ({count} judged), {when}",
            when=formatters.format_period(context, baseline),
            rate=t.format_percent(row.corrected_before),
            count=t.format_number(row.judged_before),
        ),
        formatters.format_change_interval(context, row),
        *formatters.describe_mix_change(context, row),
        baseline_gap,
    )
    if change_class is ChangeClass.INCONCLUSIVE:
        notes.append(Note(t("Too few to tell"), "caution"))
    value = t("{change} points", change=t.format_points(get_change(row).value))
    return Metric("change", title, value, notes, change_class=change_class.name.lower())


def _build_verdict_metric(context: PresentationContext, row: Row) -> Metric:
    t = context.translator
    title = t("How masks were worn")
    if not get_rate(row).is_known:
        return _build_missing_metric("shares", title, formatters.describe_missing_rate(context, row))
    estimates = {
        "mask": get_rate(row),
        "incorrect": Estimate(row.incorrect_share, row.incorrect_low, row.incorrect_high),
        "none": Estimate(row.none_share, row.none_low, row.none_high),
    }
    shares = [
        Share(
            label=t(formatters.VERDICT_LABELS[verdict]),
            value=estimate.value,
            text=t.format_percent(estimate.value),
            interval=t.format_interval(estimate.low, estimate.high),
            colour=colours.VERDICT_COLOURS[verdict],
        )
        for verdict, estimate in estimates.items()
    ]
    return Metric("shares", title, shares=shares)


def build_metrics(context: PresentationContext, baseline: Selection, selection: Selection) -> list[Metric]:
    """Return the rate of `selection`, its change from `baseline`, and its verdicts' shares."""
    row = get_single_row(context.rate_repository.get_changes(baseline, selection))
    return [
        _build_rate_metric(context, selection, row),
        _build_change_metric(context, baseline, row),
        _build_verdict_metric(context, row),
    ]
