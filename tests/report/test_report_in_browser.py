"""The page in headless Chromium, offline. These skip where no Chromium is on the PATH."""

import shutil

import pytest

import report_lakes
from report_lakes import HOSTILE

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")]


@pytest.fixture
def visit():
    """Open a page and wait for its charts. A request, or anything on the console, fails the test."""
    noise = []
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])
        tab = browser.new_context(offline=True, viewport={"width": 1000, "height": 800}).new_page()
        tab.on("console", lambda message: noise.append(message.text))
        tab.on("pageerror", noise.append)

        def go(path):
            tab.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
            tab.goto(path.as_uri())
            tab.wait_for_function("!document.querySelector('[open] figure:not([data-state=drawn])')", timeout=120_000)
            assert tab.evaluate("document.documentElement.scrollWidth") <= 1000
            return tab

        yield go
        browser.close()
    assert noise == []


def tooltip_of(tab, mark):
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    return tab.locator("#vg-tooltip-element.visible").inner_text()


def test_every_kind_of_chart_is_drawn_with_tooltips_and_sql(tmp_path, visit):
    with report_lakes.of_the_samples(tmp_path) as lake:
        tab = visit(lake.report())

    figures = tab.locator("figure").all()
    assert len({figure.get_attribute("data-chart") for figure in figures}) == 19
    for figure in tab.locator("[open] figure").all():
        assert figure.locator(".role-mark path").count()
        assert "SELECT" in figure.text_content() or figure.get_attribute("data-chart") == "inspect"
    assert "h.3.mlp.c_fc" in tab.locator("#findings li.fault").first.inner_text()
    assert "wait caused (ms)" in tooltip_of(tab, tab.locator("[data-chart=stragglers] .role-mark path").first)
    box = tab.locator("[data-chart=tradeoffs] .mark-text.role-mark text").first.bounding_box()
    assert box["x"] + box["width"] < tab.locator("[data-chart=tradeoffs] .role-legend").first.bounding_box()["x"]


def test_names_stay_text(tmp_path, visit):
    with report_lakes.with_hostile_names(tmp_path) as lake:
        tab = visit(lake.report())
        assert "<img" not in lake._repr_html_()

    assert HOSTILE in tooltip_of(tab, tab.locator("[data-chart=operators] .role-mark path[aria-label*=hacked]").first)
    tip = tooltip_of(tab, tab.locator("[data-chart=timeline] .role-mark text", has_text="</script>").last)
    assert HOSTILE in tip and "300 us" in tip and "undefined" not in tip
    assert tab.locator("figure[data-chart=sqnr], [data-chart=diff], [data-chart=statistics]").count() == 4
    assert HOSTILE in tab.title() and HOSTILE in tab.locator("#findings").inner_text()
    assert tab.locator("img, i, td b").count() == 0
    assert tab.evaluate("window.hacked") is None


def test_two_thousand_ranks_and_five_thousand_layers_stay_small_and_show_their_culprits(tmp_path, visit):
    with report_lakes.large(tmp_path) as lake:
        tab = visit(report := lake.report())

    assert report.stat().st_size < 5_000_000
    assert max(figure.bounding_box()["height"] for figure in tab.locator("figure").all()) < 600
    assert "layers.3333." in tab.locator("[data-chart=sqnr] svg").text_content()
    assert "rank 700" in tab.locator("[data-chart=stragglers] svg").text_content()
    assert "rank 700: stream 7" in tab.locator("[data-chart=timeline] svg").text_content()
    assert tab.locator("[data-chart=device_time] .role-mark path").count() == 1000 * 4


def test_a_finding_leads_to_a_timeline_that_zooms_and_tables_that_sort_and_filter(tmp_path, visit):
    with report_lakes.with_a_straggler(tmp_path) as lake:
        tab = visit(lake.report())
    timeline = tab.locator("[data-chart=timeline]")

    def shown_ms():
        return timeline.evaluate("figure => figure.view.scale('x').domain()")

    tab.locator("#findings li", has_text="Rank 7").get_by_role("link", name="A typical step").click()
    assert tab.locator("figure:target").get_attribute("data-chart") == "timeline"
    assert timeline.locator("svg").bounding_box()["width"] > 900
    assert shown_ms() == [0, 1]
    timeline.get_by_role("button", name="Zoom in").click()
    assert shown_ms() == [0.25, 0.75]
    timeline.get_by_role("button", name="Later").click()
    assert shown_ms() == [0.5, 1]
    box = timeline.locator("svg").bounding_box()
    tab.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + 40)
    tab.mouse.down()
    tab.mouse.move(x + 200, y)
    tab.mouse.up()
    start, end = shown_ms()
    assert start < 0.45 and end - start == pytest.approx(0.5)
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, -400)
    tab.keyboard.up("Control")
    tab.wait_for_function(
        "document.querySelector('[data-chart=timeline]').view.scale('x').domain().reduce((a, b) => b - a) < 0.4"
    )

    table = tab.locator("[id$=op_table]")
    table.get_by_role("searchbox").fill("aten op")
    table.locator("th", has_text="self").click()
    assert table.locator("tbody tr:visible td:first-child").all_inner_texts() == [
        f"aten::op{n}" for n in range(9, -1, -1)
    ]
    table.locator("th", has_text="self").click()
    assert table.locator("tbody tr:visible td").first.inner_text() == "aten::op0"

    tab.set_viewport_size({"width": 390, "height": 800})
    tab.wait_for_function("[...document.querySelectorAll('.chart svg')].every((svg) => svg.clientWidth <= 390)")
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
