"""Render an edition as static pages in every language. All links are relative, so any directory of any server works."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from analysis.public_site import maps
from analysis.public_site.edition import MAX_PERCENT, MIN_PERCENT, ROUNDING_STEP, Edition, LineRates
from analysis.public_site.site_text import translate_site_text
from core.i18n.translator import DASH, TRANSLATORS, get_translator

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
STATIC_FILE_NAMES = ("site.css", "search.js")
MAX_LIST_BYTES = 80_000  # of one page's items; with the layout and the static files, a page stays under 100 KB
MAX_NAME_LENGTH, MAX_SLUG_LENGTH = 120, 30  # characters


@dataclass(frozen=True)
class ListPage:
    file_name: str
    lines: Sequence[LineRates]


def get_line_file_name(name: str) -> str:
    """Return a file name that depends on `name` alone, and is unique even where file names ignore case."""
    if re.fullmatch(r"[0-9A-Z]+", name) and len(name) <= MAX_SLUG_LENGTH:
        return f"line-{name.lower()}.html"
    slug = "-".join(re.findall(r"[0-9a-z]+", name.lower()))[:MAX_SLUG_LENGTH]
    return f"line-{slug}-{hashlib.sha256(name.encode()).hexdigest()[:12]}.html"


def render_pages(edition: Edition, site_maps: maps.SiteMaps, default_language: str) -> dict[str, bytes]:
    """Return the content of each file, by its path in the site. `index.html` is in `default_language`."""
    environment = _create_environment(edition)
    pages = list(_list_pages(environment, edition, site_maps))
    files = {name: (TEMPLATE_DIRECTORY / name).read_bytes() for name in STATIC_FILE_NAMES}
    for language, translator in TRANSLATORS.items():
        shared_values = {"language": language, "t": translator, "text": translate_site_text(translator, edition)}
        for template_name, file_name, values in pages:
            template = environment.get_template(template_name)
            context = shared_values | values | {"file_name": file_name}
            files[f"{language}/{file_name}"] = template.render(context, root="../", base="").encode()
            if file_name == "index.html" and translator is get_translator(default_language):
                files[file_name] = template.render(context, root="", base=f"{language}/").encode()
    return files


def _create_environment(edition: Edition) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "line_file_name": lambda line: get_line_file_name(line.name),
        "class_index": maps.get_class_index,
        "percent": _format_percent,
        "shorten": lambda name: name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 1]}…",
    }
    environment.globals |= {
        "edition": edition,
        "translators": TRANSLATORS,
        "class_colours": maps.CLASS_COLOURS,
        "withheld_colour": maps.WITHHELD_COLOUR,
        "rounding_step": ROUNDING_STEP,
    }
    return environment


def _format_percent(percent: int) -> str:
    prefix = {MIN_PERCENT: "≤", MAX_PERCENT: "≥"}.get(percent, "")
    return f"{prefix}{percent}%"


def _list_pages(
    environment: jinja2.Environment, edition: Edition, site_maps: maps.SiteMaps
) -> Iterator[tuple[str, str, dict[str, object]]]:
    """Yield the template, the file name and the language-independent values of each page."""
    # The sort is stable and uses rounded rates, so the order discloses nothing that the figures do not.
    ranking = sorted((line for line in edition.lines if line.overall), key=lambda line: -(line.overall or 0))
    for section, lines in (("index", edition.lines), ("ranking", ranking)):
        list_pages = _paginate_lines(environment, section, lines)
        for page in list_pages:
            yield "list.html", page.file_name, {"section": section, "lines": page.lines, "list_pages": list_pages}
    city_map = site_maps.draw_city_map(edition)
    yield "map.html", "map.html", {"section": "map", "drawing": city_map, "class_labels": _list_class_labels()}
    yield "about.html", "about.html", {"section": "about"}

    median = ranking[len(ranking) // 2].overall if len(ranking) > 2 else None
    for line in edition.lines:
        hours = {hour: percents for hour, percents in enumerate(line.by_hour) if any(percents)}
        values = {"section": "line", "line": line, "hours": hours, "drawing": site_maps.draw_line_map(line)}
        yield "line.html", get_line_file_name(line.name), values | {"median": median}


def _paginate_lines(environment: jinja2.Environment, section: str, lines: Sequence[LineRates]) -> list[ListPage]:
    """Split `lines` into pages whose items take at most MAX_LIST_BYTES."""
    item_template = environment.get_template("list_item.html")
    longest_label = "x" * 40  # stands for the text of a withheld rate in any language
    groups: list[list[LineRates]] = [[]]
    byte_count = 0
    for line in lines:
        item_size = len(item_template.render(line=line, base="pt/", text={"withheld": longest_label}).encode())
        byte_count += item_size
        if byte_count > MAX_LIST_BYTES:
            groups.append([])
            byte_count = item_size
        groups[-1].append(line)
    suffixes = ["", *(f"-{number}" for number in range(2, len(groups) + 1))]
    return [ListPage(f"{section}{suffix}.html", group) for suffix, group in zip(suffixes, groups, strict=True)]


def _list_class_labels() -> list[str]:
    lows, highs = maps.CLASS_BREAKS, [each - ROUNDING_STEP for each in maps.CLASS_BREAKS]
    ranges = [f"{low}{DASH}{high}%" for low, high in zip(lows, highs[1:], strict=False)]
    return [f"≤{highs[0]}%", *ranges, f"≥{lows[-1]}%"]
