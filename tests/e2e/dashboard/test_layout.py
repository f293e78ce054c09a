"""Every page on a phone, on a laptop and on paper, in both languages, with Salvador's real names."""

import io

import pypdf
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from dashboard.pages import PAGES
from tests.e2e.dashboard.conftest import wait_until_rendered

QUERY_STRINGS = {
    "line": "focus=1637",
    "map": "focus=Pirajá&show=both&play=day",
    "scorecard": "by=district&operator=Viação Norte (simulated)",
    "reports": "by=region&by=stop&line=1637",
}
SIMULATED_MARKS = {"en": "Simulated data", "pt-BR": "Dados simulados"}

# Returns the texts that overflow their own box, or an ancestor that neither scrolls nor grows.
FIND_CLIPPED_TEXT = """() => {
  const clippedTexts = [];
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const isHidden = !node.parentElement.checkVisibility({ visibilityProperty: true, opacityProperty: true });
    if (!node.data.trim() || isHidden || node.parentElement.closest(".ag-aria-description-container")) continue;
    const range = new Range();
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect();
    for (let element = node.parentElement; element; element = element.parentElement) {
      const { overflowX } = getComputedStyle(element);
      const isGridViewport = element.matches("[class*=ag-][class*=viewport], .ag-header");
      if (isGridViewport) break;  // a grid scrolls sideways by design
      if (overflowX === "visible" && element !== document.body) continue;
      const bounds = element.getBoundingClientRect();
      if (box.left < bounds.left - 1 || box.right > bounds.right + 1) clippedTexts.push(node.data);
    }
  }
  return clippedTexts;
}"""
FIND_OVERLAPPING_LABELS = """() => {
  const selector = ".annotation-text, .xtick text, .legendtext, .colour-bar span, .map-label.name span";
  const labels = [...document.querySelectorAll(`main :is(${selector})`)];
  const overlaps = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  return labels.flatMap((a, index) => labels.slice(0, index)
    .filter((b) => overlaps(a.getBoundingClientRect(), b.getBoundingClientRect()))
    .map((b) => [a.textContent, b.textContent]));
}"""


def remove_whitespace(text):
    return "".join(text.split())


def extract_pdf_pages(page, paper):
    reader = pypdf.PdfReader(io.BytesIO(page.pdf(format=paper)))
    return [remove_whitespace(pdf_page.extract_text()) for pdf_page in reader.pages]


@pytest.mark.parametrize(("language", "width"), [("en", 1280), ("en", 360), ("pt-BR", 1280), ("pt-BR", 360)])
@pytest.mark.parametrize("definition", PAGES, ids=lambda page: page.name)
def test_page_is_marked_simulated_unclipped_and_accessible(open_page, salvador_demo, definition, language, width):
    url = f"{salvador_demo.url}{definition.path}?{QUERY_STRINGS.get(definition.name, '')}"
    page = open_page(url, locale=language, width=width)
    wait_until_rendered(page)
    expect(page.locator("html")).to_have_attribute("lang", language)
    expect(page.locator(".simulated")).to_contain_text(SIMULATED_MARKS[language])
    expect(page.locator(f"#{definition.name}-notice")).to_be_empty()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(FIND_CLIPPED_TEXT) == []
    assert page.evaluate(FIND_OVERLAPPING_LABELS) == []
    if (language, width) in {("en", 1280), ("pt-BR", 360)}:
        violations = Axe().run(page).response["violations"]
        serious = [violation for violation in violations if violation["impact"] in ("serious", "critical")]
        assert [(violation["id"], violation["nodes"][0]["html"][:200]) for violation in serious] == []


@pytest.mark.parametrize("language", ["en", "pt-BR"])
@pytest.mark.parametrize(("team_count", "expected_page_count"), [(10, 1), (30, 2)])
def test_every_printed_page_of_the_team_plan_has_its_dates_and_the_simulated_mark(
    open_page, salvador_demo, team_count, expected_page_count, language
):
    page = open_page(f"{salvador_demo.url}/teams?teams={team_count}", locale=language)
    wait_until_rendered(page)
    for paper in ("A4", "Letter"):
        texts = extract_pdf_pages(page, paper)
        assert len(texts) == expected_page_count
        for text in texts:
            assert remove_whitespace(SIMULATED_MARKS[language]) in text
            assert remove_whitespace(page.locator("#teams-scope").inner_text()) in text
            assert ":59" in text  # a row of the plan


def test_tapping_a_region_shows_a_whole_tooltip_and_scrolls_to_the_detail_panel(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/map", locale="pt-BR", width=360, has_touch=True)
    region = page.locator('#after-map path[data-name="Pirajá"]')
    region.hover()
    tooltip = page.locator("#after-map .leaflet-tooltip").bounding_box()
    container = page.locator("#after-map").bounding_box()
    assert container["x"] - 1 <= tooltip["x"] <= container["x"] + container["width"] - tooltip["width"] + 1
    region.tap()
    expect(page.locator("#focus-rate")).to_be_in_viewport()
