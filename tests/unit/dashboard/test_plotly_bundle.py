"""The installed Plotly release must still match both rewrites. tests/e2e draws each kind of chart with the result."""

import re
from importlib.resources import files

from dashboard.plotly_bundle import trim_plotly_bundle


def test_installed_bundle_loses_its_wrapper_and_keeps_its_licence():
    script = trim_plotly_bundle((files("plotly") / "package_data/plotly.min.js").read_bytes())
    assert script.count(b"maskmap.selectTraceModules([") == 1
    assert re.match(rb'/\*\*.{0,200}MIT license\s*\*/"use strict";var Plotly=', script, re.DOTALL)
    assert script.rstrip().endswith(b"window.Plotly = Plotly;")


def test_unrecognised_script_is_unchanged():
    script = b"/* licence */ export default Plotly.register([bar(), box()]);"
    assert trim_plotly_bundle(script) == script


def test_browser_selects_every_trace_type_that_a_figure_uses():
    sources = "".join(path.read_text() for path in files("dashboard.figures").iterdir() if path.name.endswith(".py"))
    trace_types = set(re.findall(r'"type": "(\w+)"', sources)) - {"date", "line", "Feature", "Point"}  # not traces
    (selected_types,) = re.findall(r"TRACE_TYPES = \[(.*)\]", (files("assets") / "libraries.js").read_text())
    assert trace_types == set(re.findall(r"\w+", selected_types))
