"""The Audit page: analysts label a sample of events, blind to the model's verdicts. See assets/audit.js."""

from typing import Any

import pandas as pd
from dash import ClientsideFunction, Dash, Input, Output, html

from analysis.presentation import formatters
from analysis.rate_repository import RateRepositoryProvider
from analysis.statistics.error_models import MIN_LABEL_COUNT, get_audit_status
from core.i18n.translator import gettext_noop
from dashboard.components import notices, tables
from dashboard.components.html_attributes import build_html_attributes
from dashboard.page import CallbackOutputs, Page, declare_outputs
from dashboard.page_context import PageContext
from db.repositories import audit_assignments, audits

CLASS_LABELS = {**formatters.VERDICT_LABELS, "no_face": gettext_noop("Nobody there")}
AUDIT_LABELS = {**CLASS_LABELS, "unsure": gettext_noop("Cannot tell")}
KEY_BINDINGS = {
    **{str(key): binding for key, binding in enumerate(AUDIT_LABELS.items(), 1)},
    "z": ("undo", gettext_noop("Undo")),
    "b": ("brighten", gettext_noop("Brighter")),
}
STATUS_TEMPLATES = {
    "applies": gettext_noop("This audit corrects the rates, from {count} usable labels."),
    "too_few_labels": gettext_noop(
        "This audit gives no correction: it has {count} usable labels, and needs {least}. "
        "“Cannot tell” does not count. Draw a larger sample."
    ),
    "uninformative": gettext_noop(
        "This audit gives no correction: by its labels, the model does no better than chance."
    ),
}


def _build_action_button(action: str, *children: Any, key: str = "") -> html.Button:
    return html.Button(list(children), className="button", **build_html_attributes(data_key=key, data_action=action))


def _build_labelling_panel(context: PageContext, audit_id: int) -> html.Section:
    t = context.translator
    buttons = [
        _build_action_button(action, html.Kbd(key.upper()), t(label), key=key)
        for key, (action, label) in KEY_BINDINGS.items()
    ]
    photo_error = [
        html.P(t("A photo did not load, so this passenger cannot be labelled."), className="caution", role="alert"),
        _build_action_button("retry", t("Try again")),
        _build_action_button("skip", t("Leave it out, as “Cannot tell”")),
    ]
    children = [
        html.H2(t("Does the nearest passenger wear a mask over nose and mouth?")),
        html.P(
            t("Press a key or a button. The correction applies from {count} labels on.", count=MIN_LABEL_COUNT),
            className="muted",
        ),
        html.Div(id="audit-photos"),
        html.Div(photo_error, id="audit-photo-error", className="buttons", hidden=True),
        html.Div(buttons, className="buttons"),
        html.Progress(id="audit-progress", **build_html_attributes(aria_labelledby="audit-count")),
        html.P(id="audit-count", className="muted"),
    ]
    attributes = build_html_attributes(
        data_audit=str(audit_id),
        data_alt=t("A turnstile photo"),
        data_finished=t("All labelled. Thank you."),
        data_waiting=t("The rest are with another analyst. Any that they leave will appear here in a few minutes."),
    )
    return html.Section(children, id="audit-panel", className="card span-12", **attributes)


def _build_admin_form(context: PageContext) -> html.Form:
    t = context.translator
    confirmation = t("Close the audit? Its photos are deleted for good, and no more labels can be given.")
    buttons = [
        html.A(t("Download the labelled photos"), href="/api/audit/sample.zip", download="", className="button"),
        html.Button(
            t("Close the audit and delete its photos"),
            className="button",
            **build_html_attributes(data_confirm=confirmation),
        ),
    ]
    return html.Form(buttons, action="/api/audit/close", method="post", className="buttons span-12")


def build_layout(context: PageContext) -> list[Any]:
    t = context.translator
    result = html.Div(id="audit-result", className="span-12")
    with context.rate_repository.engine.connect() as connection:
        audit_id = audits.get_open_audit_id(connection)
    if audit_id is None:
        hint = t("An audit measures the model's mistakes, so that rates can be corrected. To draw a sample, run:")
        notice = notices.build_notice(t("No audit is open"), hint, html.Code("maskmap audit DELIVERY"))
        return [html.Div(notice, className="span-12"), result]
    admin_form = _build_admin_form(context) if context.user.has_role("admin") else None
    return [_build_labelling_panel(context, audit_id), result, admin_form]


def _build_confusion_table(context: PageContext, results: pd.DataFrame) -> Any:
    t = context.translator
    counts = results.groupby(["verdict", "label"])["count"].sum()
    rows = [
        [t(name), *(t.format_number(counts.get((verdict, label), 0)) for label in AUDIT_LABELS)]
        for verdict, name in CLASS_LABELS.items()
    ]
    headers = [t("The model said"), *map(t, AUDIT_LABELS.values())]
    return tables.build_table(headers, rows, "", caption=t("The analysts' labels, by what the model said"))


def render_page(context: PageContext) -> CallbackOutputs:
    """Render the result of the latest audit. It is withheld until labelling ends, which keeps the labelling blind."""
    t = context.translator
    with context.rate_repository.engine.connect() as connection:
        audit_id = audits.get_latest_audit_id(connection)
        if audit_id is None:
            return {"audit-result": None}
        is_open = audits.get_open_audit_id(connection) == audit_id
        all_results = audits.fetch_results(connection)
        agreed_count, shared_count = audit_assignments.count_agreements(connection, audit_id)
    results = all_results[all_results["audit"] == audit_id]
    if is_open and results["label"].isna().any():
        return {"audit-result": None}

    usable_count = results.loc[results["label"].isin(list(CLASS_LABELS)), "count"].sum()
    status = t(STATUS_TEMPLATES[get_audit_status(results)], count=t.format_number(usable_count), least=MIN_LABEL_COUNT)
    children = [html.H2(t("Result of the latest audit")), html.P(status, className="summary")]
    if shared_count:
        agreement = t(
            "Where two analysts saw the same passenger, they agreed on {agreed} of {count}.",
            agreed=agreed_count,
            count=shared_count,
        )
        children.append(html.P(agreement))
    return {"audit-result": html.Section([*children, _build_confusion_table(context, results)], className="card")}


def register_callbacks(app: Dash, _: RateRepositoryProvider) -> None:
    load_queue = ClientsideFunction("audit", "loadQueue")
    app.clientside_callback(load_queue, Output("audit-count", "title"), Input("audit-panel", "id"))


PAGE = Page(
    name="audit",
    path="/audit",
    title=gettext_noop("Audit"),
    build_layout=build_layout,
    render=render_page,
    callback_outputs=declare_outputs(children=["audit-result"]),
    required_role="analyst",
    uses_selection=False,
    register_callbacks=register_callbacks,
)
