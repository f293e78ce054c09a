"""Pass static markup to the browser as one component.

Dash subscribes every component to its store, so a table of a few hundred cells would slow each later update.
"""

from typing import Any

import orjson


def wrap_static_markup(children_json: bytes) -> Any:
    """Return the serialised `children` of a component, as one `Markup` of assets/markup.js unless one has an id.

    Only `dash.html` components and `dcc.Link` may lack an id.
    """
    children = orjson.Fragment(children_json)
    if b'"namespace":' not in children_json or b'"id":' in children_json:
        return children
    return {"namespace": "maskmap", "type": "Markup", "props": {"tree": children}}
