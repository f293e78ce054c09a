"""HTML attributes whose names are not Python identifiers."""

from typing import Any


def build_html_attributes(**values: str) -> dict[str, Any]:
    """Replace underscores with hyphens in each name, so that `aria_label` becomes `aria-label`."""
    return {name.replace("_", "-"): value for name, value in values.items()}
