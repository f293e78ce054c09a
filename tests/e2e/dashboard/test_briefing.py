"""The Briefing page and its downloads."""

from playwright.sync_api import expect

from tests.e2e.dashboard.conftest import wait_until_rendered
from tests.fixtures.reports import read_pdf_pages, remove_whitespace


def test_district_briefing_equals_its_pdf(open_page, salvador_demo):
    page = open_page(f"{salvador_demo.url}/briefing?district=Cajazeiras", locale="pt-BR")
    wait_until_rendered(page)
    expect(page.locator("#brief-subject")).to_contain_text("Cajazeiras")
    assert (
        page.evaluate("[...document.querySelectorAll('.brief-figures img')].map((img) => img.naturalWidth > 0)")
        == [True] * 3
    )
    with page.expect_download() as download:
        page.get_by_role("link", name="Baixar PDF").click()
    pdf_pages = read_pdf_pages(download.value.path().read_bytes())
    texts = page.locator("#brief-summary, .heading h2, .heading p, td").all_inner_texts()
    assert len(texts) > 50
    assert [text for text in texts if remove_whitespace(text) not in "".join(pdf_pages)] == []
