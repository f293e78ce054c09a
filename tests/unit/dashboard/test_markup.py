"""Which outputs reach the browser as one static component."""

import orjson
import pytest
from dash import html

from dashboard.components.markup import wrap_static_markup


@pytest.mark.parametrize(
    ("children", "is_wrapped"),
    [
        (html.P(html.B("text")), True),
        (html.P('a name with "id": in it'), True),
        (html.P(html.Button("Undo", id={"action": "undo"})), False),
        ('text with "namespace": in it', False),
        (None, False),
    ],
)
def test_only_components_without_ids_are_wrapped(children, is_wrapped):
    children_json = orjson.dumps(children, lambda component: component.to_plotly_json())
    expected = orjson.loads(children_json)
    if is_wrapped:
        expected = {"namespace": "maskmap", "type": "Markup", "props": {"tree": expected}}
    assert orjson.loads(orjson.dumps(wrap_static_markup(children_json))) == expected
