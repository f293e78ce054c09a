"""The navigation bar: a tab for each of the policymakers' pages, and a menu for each other audience."""

from collections.abc import Sequence
from typing import Any

from dash import dcc, html

from core.i18n.translator import TRANSLATORS, gettext_noop
from dashboard.page import Page
from dashboard.page_context import PageContext, build_url

TAB_PAGE_NAMES = ("overview", "map", "lines", "scorecard", "briefing")
MENU_PAGE_NAMES = {
    gettext_noop("Field teams"): ("teams", "campaigns"),
    gettext_noop("Analysts"): ("reports", "context", "audit", "data", "methods"),
}


def _build_user_menu(context: PageContext, current_page: Page) -> html.Div:
    t = context.translator
    other_language = next(translator for translator in TRANSLATORS.values() if translator is not t)
    translated_url = build_url(current_page.path, {**context.query_params, "lang": other_language.tag})
    children: list[Any] = [html.A(other_language.name, href=translated_url, lang=other_language.tag)]
    if context.user.name:
        sign_out_button = html.Button(t("Sign out"), title=context.user.name)
        children.append(html.Form(sign_out_button, action="/sign-out", method="post"))
    return html.Div(children, className="user-menu")


def build_navigation(context: PageContext, pages: Sequence[Page], current_page: Page) -> list[Any]:
    """Build the links to those of `pages` that the user may open. assets/navigation.js closes the menus."""
    t = context.translator
    permitted_pages = {page.name: page for page in pages if context.user.has_role(page.required_role)}
    active_name = current_page.name if current_page.name in TAB_PAGE_NAMES else current_page.parent_tab
    active_name = active_name or current_page.name

    def build_links(page_names: Sequence[str]) -> list[Any]:
        return [
            dcc.Link(t(page.title), context.build_page_url(page.path), className="active" * (name == active_name))
            for name in page_names
            if (page := permitted_pages.get(name))
        ]

    tabs = build_links(TAB_PAGE_NAMES)
    for audience, page_names in MENU_PAGE_NAMES.items():
        summary = html.Summary(t(audience), className="active" * (active_name in page_names))
        tabs.append(html.Details([summary, html.Div(build_links(page_names))], className="menu"))
    return [html.Div(tabs, className="tabs"), _build_user_menu(context, current_page)]
