"""The built book in Chromium, with no network. `make test` builds it first."""

import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect, sync_playwright

from mbrl_core import places

HTML = places.shipped_book() / "_build" / "html"
DESKTOP = {"viewport": {"width": 1280, "height": 900}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    assert (HTML / "index.html").exists(), "run `mbrl-book build --no-execute` first"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def visit(browser, screen, name):
    page = browser.new_page(offline=True, **screen)
    page.goto((HTML / f"{name}.html").as_uri())
    return page


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_every_page_renders_whole_and_fits(browser, screen):
    page, requests, formulas = browser.new_page(offline=True, **screen), [], 0
    page.on("request", lambda request: requests.append(request.url))
    for path in [*HTML.glob("book/*.html"), *HTML.glob("notebooks/*.html")]:
        page.goto(path.as_uri())
        count = page.locator("article .math").count()
        expect(page.locator("article .math mjx-container")).to_have_count(count, timeout=60_000)
        formulas += count
        assert page.locator("[data-mjx-error]").count() == 0, path.name
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0)"), path.name
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path.name
        assert page.get_attribute("html", "data-theme") == screen["color_scheme"]
    assert formulas > 50
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []


def test_search_finds_a_chapter(browser):
    page = visit(browser, DESKTOP, "book/intro")
    page.locator(".search-button__button:visible").first.click()
    page.keyboard.type("elites\n")
    page.locator("#search-results a", has_text="MBPO: many short rollouts").first.click()
    expect(page.locator("article h1")).to_contain_text("MBPO")


def test_the_contents_open_on_a_phone(browser):
    page = visit(browser, PHONE, "book/intro")
    page.locator(".primary-toggle:visible").first.click()
    page.locator(".bd-docs-nav a:visible", has_text="When to trust a model").click()
    expect(page.locator("article h1")).to_contain_text("When to trust a model")
    page.locator("a.left-prev").click()
    assert page.url.endswith("07_ablations.html")


def test_a_chapter_offers_its_notebook(browser):
    page = visit(browser, DESKTOP, "notebooks/01_world_model")
    page.locator(".dropdown-download-buttons > button").click()
    link = page.locator("a.btn-download-source-button")
    expect(link).to_be_visible()
    offered = Path(url2pathname(urlparse(link.evaluate("a => a.href")).path))
    assert offered.suffix == ".ipynb"
    assert '"outputs"' in offered.read_text("utf-8")


def test_a_phone_shows_every_verdict_and_equation_without_scrolling(browser):
    for name, selector in [
        ("book/intro", "table.claims td:last-child"),
        ("notebooks/03_fqe_vs_mbro", "table.results:has-text('Verdict') td:last-child"),
        ("notebooks/08_when_to_trust", "div.math mjx-container > svg"),
    ]:
        parts = visit(browser, PHONE, name).locator(selector)
        expect(parts.first).to_be_visible(timeout=60_000)
        ends = parts.evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
        assert max(ends) <= PHONE["viewport"]["width"], name


def test_the_settings_have_whole_rows_and_the_paper_presets_values(browser):
    rows = visit(browser, DESKTOP, "book/api").locator("#settings tbody tr").all_inner_texts()
    rows = [" ".join(row.split()) for row in rows]
    assert [row for row in rows if not row.endswith(".")] == []
    assert "critics 5 How many critics there are. For dhmbpo." in rows
