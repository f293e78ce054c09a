"""The HTML document that every page starts from, and the scripts that it loads.

Dash would load every component library before the first render. Plotly and AG Grid are two thirds of those bytes, so
the document only lists their URLs, and assets/libraries.js loads them when a page needs them.
"""

import re
from html import escape
from importlib import import_module
from pathlib import Path
from typing import Any

import flask
import orjson
from dash import Dash
from dash.fingerprint import build_fingerprint

from dashboard.page import Page
from dashboard.pages import PAGES
from dashboard.static_files import ASSET_DIRECTORY, LIBRARY_PREFIX

# The files of each library that is loaded on demand, by the component property that requires it.
DEFERRED_FILES = {
    "figure": [("plotly", "package_data/plotly.min.js")],
    "rowData": [("dash_ag_grid", "dash_ag_grid.min.js"), ("dash_ag_grid", "async-community.js")],
}
# AG Grid is deferred, no page uses DataTable, and the polyfills are for browsers that React 19 does not support.
OMITTED_SCRIPT_PATTERN = re.compile(r"/dash_ag_grid/|/dash_table/|/polyfill@")
TEMPLATE = """<!DOCTYPE html>
<html lang="en">
<head>
{%metas%}
<title>{%title%}</title>
<link rel="icon" href="/assets/icon.svg">
{%css%}
</head>
<body>
{%app_entry%}
<footer>{%config%}{%scripts%}{%renderer%}</footer>
</body>
</html>"""


def _build_library_url(package_name: str, relative_path: str) -> str:
    package = import_module(package_name)
    modified_time = int(Path(package.__path__[0], relative_path).stat().st_mtime)
    return f"{LIBRARY_PREFIX}{package_name}/{build_fingerprint(relative_path, package.__version__, modified_time)}"


def find_page(path: str) -> Page | None:
    return next((page for page in PAGES if page.matches_path(path)), None)


def _list_preloaded_properties(page: Page | None) -> list[str]:
    """Return the keys of `DEFERRED_FILES` to load at once. A map has the bandwidth first, then a grid, then a chart."""
    properties = set(page.callback_outputs.values()) if page else set()
    if "map_state" in properties:
        return []
    return ["rowData"] if "rowData" in properties else sorted(properties & {"figure"})


class DeferredLibraryDash(Dash):
    """A Dash application whose document omits the libraries that assets/libraries.js loads."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, index_string=TEMPLATE, assets_folder=str(ASSET_DIRECTORY), **options)
        self.deferred_urls = {
            key: [_build_library_url(*file) for file in files] for key, files in DEFERRED_FILES.items()
        }

    def interpolate_index(self, **parts: Any) -> str:  # type: ignore[override]
        libraries = {"urls": self.deferred_urls, "preload": _list_preloaded_properties(find_page(flask.request.path))}
        parts["metas"] += f'<meta name="libraries" content="{escape(orjson.dumps(libraries).decode())}">'
        script_tags = parts["scripts"].splitlines()
        parts["scripts"] = "\n".join(tag for tag in script_tags if not OMITTED_SCRIPT_PATTERN.search(tag))
        return super().interpolate_index(**parts)

    def list_script_urls(self) -> list[str]:
        """Return the URL of each script that a page can load. This also completes Dash's deferred set-up."""
        document = self.server.test_client().get("/").text
        deferred_urls = [url for urls in self.deferred_urls.values() for url in urls]
        return [*re.findall(r'<script src="(.*?)"', document), *deferred_urls]
