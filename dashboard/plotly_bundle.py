"""Rewrite Plotly's script so that a browser runs it in a quarter of the time.

The `plotly` package ships only the full bundle, which initialises its 3D, WebGL and map modules as it loads. A pattern
that a later release no longer matches leaves that part of the script unchanged, and a test then fails.
"""

import re

# `Plotly.register([a(), b(), ...])`, in which each call initialises the modules of one trace type.
REGISTRATION_PATTERN = re.compile(rb"\.register\(\[((?:[\w$]+\(\),?){20,})\]\)")
# The UMD wrapper. A browser parses the body of its factory twice, the second time on the main thread.
WRAPPER_PATTERN = re.compile(
    rb'\A(?P<licence>/\*.*?\*/)\s*\(\s*function\(root, factory\).*?(?P<body>"use strict";var Plotly=.*)'
    rb"return Plotly;\s*\}\)\);\s*\Z",
    re.DOTALL,
)


def trim_plotly_bundle(script: bytes) -> bytes:
    """Return `script` unwrapped, with `selectTraceModules` of assets/libraries.js choosing its modules."""
    script = REGISTRATION_PATTERN.sub(
        lambda match: b".register(maskmap.selectTraceModules([%s]))" % match[1].replace(b"()", b""), script
    )
    return WRAPPER_PATTERN.sub(rb"\g<licence>\g<body>", script)
