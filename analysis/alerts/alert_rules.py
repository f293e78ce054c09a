"""The conditions that raise an alert, and the text of each."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from analysis.alerts.outbox import Alert
from analysis.anomalies.anomaly_detection import detect_rate_changes
from analysis.rate_repository import RateRepository
from core.i18n.translator import TRANSLATORS, Translator, gettext_noop
from core.selection import Selection

CAUSE_DESCRIPTIONS = {
    "behaviour": gettext_noop("Cause: passengers' behaviour."),
    "camera": gettext_noop("Cause: probably a failing camera."),
    "model": gettext_noop("Cause: probably the new model."),
}
NAME_TEMPLATES = {
    "city": gettext_noop("City {name}"),
    "line": gettext_noop("Line {name}"),
    "region": gettext_noop("Region {name}"),
}
# For each direction: the prefix of the alert's key, which is stored and must not change, and its subject.
CHANGE_ALERTS = {
    "fell": ("falls", gettext_noop("maskmap: mask wearing fell on {day}")),
    "rose": ("rises", gettext_noop("maskmap: mask wearing rose on {day}")),
}
MAX_LISTED_ROWS = 30


def collect_alerts(
    repository: RateRepository, expected_day: date | None = None, t: Translator = TRANSLATORS["en"]
) -> Iterator[Alert]:
    """Yield the alerts about the latest day. `expected_day` is the day whose delivery is due, if any."""
    day = repository.city_metadata.latest_day
    if expected_day and (day is None or day < expected_day):
        sentences = [t("No delivery has brought the events of {day}.", day=expected_day)]
        if day:
            sentences.append(t("The latest day with data is {day}.", day=day))
        yield Alert(f"night {expected_day}", t("maskmap: no data for {day}", day=expected_day), " ".join(sentences))
    if day is None:
        return
    day_counts: Any = repository.city_metadata.daily_event_counts.loc[day]
    if day_counts["low_coverage"]:
        coverage = t.format_percent(day_counts["coverage"], 0)
        text = t("Only {share} of the events of {day} could be judged. See `maskmap status`.", share=coverage, day=day)
        yield Alert(f"coverage {day}", t("maskmap: coverage fell on {day}", day=day), text)
    yield from _collect_missing_line_alerts(repository, day, t)
    changes = detect_rate_changes(repository, Selection(), day)
    for direction, (key_prefix, subject) in CHANGE_ALERTS.items():
        rows = changes[changes["direction"] == direction].head(MAX_LISTED_ROWS)
        if len(rows):
            text = "\n".join(_describe_change(row, t) for row in rows.itertuples())
            yield Alert(f"{key_prefix} {day}", t(subject, day=day), text)


def _collect_missing_line_alerts(repository: RateRepository, day: date, t: Translator) -> Iterator[Alert]:
    """Yield an alert if a line went missing on `day`. It names every line that is missing."""
    missing_lines = repository.get_missing_lines(Selection(day, day))
    if (missing_lines["since"] == day).any():
        covered_share = t.format_percent(1 - missing_lines["share"].sum(), 0)
        summary = t("The figures of {day} cover {share} of the usual passengers.", day=day, share=covered_share)
        details = [_describe_missing_line(row, t) for row in missing_lines.head(MAX_LISTED_ROWS).itertuples()]
        subject = t("maskmap: lines went missing on {day}", day=day)
        yield Alert(f"missing lines {day}", subject, "\n".join([summary, *details]))


def _describe_missing_line(row: Any, t: Translator) -> str:
    return t(
        "Line {line}: missing since {day}, usually {count} passengers a day.",
        line=row.line,
        day=row.since,
        count=t.format_number(row.usual_passengers),
    )


def _describe_change(row: Any, t: Translator) -> str:
    description = t(
        "{name}: {rate} ({low} to {high}, {count} judged), from {before}; {change} points like for like.",
        name=t(NAME_TEMPLATES[row.kind], name=row.name).strip(),
        rate=t.format_percent(row.corrected),
        low=t.format_percent(row.corrected_low),
        high=t.format_percent(row.corrected_high),
        count=t.format_number(row.judged),
        before=t.format_percent(row.corrected_before),
        change=t.format_points(row.corrected_change),
    )
    return f"{description} {t(CAUSE_DESCRIPTIONS[row.cause])}"
