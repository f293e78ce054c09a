"""Build and serialise SVG elements. Text and attribute values are escaped."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, tostring

from analysis.presentation import colours

FONT_FAMILY = "system-ui, sans-serif"  # generic names, so that a PDF uses its own font
FONT_SIZE = 11
CHARACTER_WIDTH = 0.56 * FONT_SIZE  # a mean, for spacing labels without font metrics
INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_coordinate(value: float) -> str:
    return f"{value:z.1f}".removesuffix(".0")


def build_element(tag: str, *children: Element, text: str = "", **attributes: str | float | None) -> Element:
    """Build an element. `_` in an attribute's name stands for `-`, and an attribute that is None is omitted."""
    element = Element(tag)
    for name, value in attributes.items():
        if value is not None:
            element.set(name.replace("_", "-"), value if isinstance(value, str) else format_coordinate(value))
    element.text = text
    element.extend(children)
    return element


def build_text(text: str, x: float, y: float, anchor: str = "middle", **attributes: str | float | None) -> Element:
    """Build a label that is vertically centred on `y`."""
    return build_element("text", text=text, x=x, y=y + 0.35 * FONT_SIZE, text_anchor=anchor, **attributes)


def serialize_svg(elements: Iterable[Element], title: str, width: float, height: float, role: str = "img") -> str:
    """Return an SVG document that scales to its container. It is also valid inside HTML."""
    root = build_element(
        "svg",
        *elements,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:g} {height:g}",
        role=role,
        aria_label=title,
        font_family=FONT_FAMILY,
        font_size=FONT_SIZE,
        fill=colours.MUTED_COLOUR,
    )
    return INVALID_XML_CHARACTERS.sub(" ", tostring(root, "unicode"))
