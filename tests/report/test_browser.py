"""report.html in Chromium. It is one test with several parts, so that the browser starts once."""

import os
from itertools import pairwise

import pytest
from runs import crowd, one_move, recorded, result, tool
from story import EPOCH

from drainproof.history.records import AgentNote
from drainproof.judging.results import Issue, Run
from drainproof.report.matrix import Matrix
from drainproof.report.publish import publish

MARKUP = "</title></pre><img src=x><b id=injected>"
OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)
# The worst contrast of any text in the matrix or a timeline with what lies behind it, by WCAG's formula.
CONTRAST = """
const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const light = (colour) => {
  pixel.fillStyle = colour;
  pixel.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const styles = (selector) => [...document.querySelectorAll(selector)].map((e) => getComputedStyle(e));
const lane = styles(".lane")[0].fill;
const pairs = [
  ...styles("#matrix .pill").map((style) => [style.color, style.backgroundColor]),
  ...styles(".timeline text:not(.badge-number)").map((style) => [style.fill, lane]),
].map((pair) => pair.map(light));
return [Math.min(...pairs.map(([a, b]) => Math.max(a / b, b / a))), light(lane)];
"""


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*OFFLINE.split(), f"--user-data-dir={tmp_path / 'profile'}"]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(tool("chromedriver"))) as driver:
        yield driver


def test_the_page(tmp_path, browser):
    odd = one_move(MARKUP, completes=1.5, scenario=f"odd.py::test[{MARKUP}]")
    odd.add(AgentNote(at=EPOCH + 2, agent="a", what="error", text=MARKUP))
    results = [
        recorded(tmp_path, crowd(), "crowd"),
        recorded(tmp_path, odd, "odd"),
        recorded(tmp_path, one_move(scenario="good.py::test"), "good"),
        result("known.py::test", "known", "1.5.0", issue="7"),
        result("skip.py::test", "skipped", reason="needs Docker"),
        result("flaky.py::test"),
        result("flaky.py::test", "inconclusive", attempt=2),
    ]
    issues = {"7": Issue(summary=MARKUP, link="javascript:void(0)")}
    page = publish(Matrix(Run(results=results, known_issues=issues)), tmp_path)
    alone = page.rename(tmp_path / "good" / "elsewhere.html")

    browser.get(alone.as_uri())

    for check in stands_alone, keeps_text_as_text, shows_a_crowd, is_readable, filters, leads_to_a_timeline:
        check(browser)
    assert browser.get_log("browser") == []


def every(browser, selector):
    return browser.find_elements("css selector", selector)


def stands_alone(browser):
    assert every(browser, "[src], link, iframe") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def keeps_text_as_text(browser):
    assert every(browser, "#injected, img, a[href^=javascript]") == []
    assert MARKUP in every(browser, "#matrix")[0].text
    assert MARKUP in every(browser, "details[data-name^=odd] .finding")[0].text


def shows_a_crowd(browser):
    (picture,) = every(browser, "details[data-name^=crowd] .timeline")
    counts = {name: len(every(picture, f".{name}")) for name in ("row-name", "arrow", "drain", "fault")}
    assert counts == {"row-name": 201, "arrow": 100, "drain": 10, "fault": 3}
    assert every(picture, ".violation")
    text = picture.get_attribute("textContent")
    for words in "never returned", "HTTP outage: 1.25 s", "client-3 panic", "freeze":
        assert words in text
    boxes = browser.execute_script(
        "return [...arguments[0].querySelectorAll('.row-name')].map((e) => e.getBoundingClientRect())",
        picture,
    )
    assert all(above["bottom"] <= below["top"] + 1 for above, below in pairwise(boxes))
    assert min(box["height"] for box in boxes) >= 10


def is_readable(browser):
    grounds = []
    for scheme in "light", "dark":
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        contrast, ground = browser.execute_script(CONTRAST)
        assert contrast >= 4.5, scheme
        grounds.append(ground)
    assert grounds[0] > 0.8 > 0.1 > grounds[1]


def filters(browser):
    def rows():
        return [
            row.text.partition(".")[0] for row in every(browser, "#matrix tbody tr") if row.is_displayed()
        ]

    assert rows() == ["crowd", "odd", "flaky", "known", "good", "skip"]
    every(browser, "button[data-status=failed]")[0].click()
    assert rows() == ["crowd", "odd"]
    every(browser, "button[data-status='']")[0].click()
    every(browser, "nav input")[0].send_keys("GOOD")
    assert rows() == ["good"]


def leads_to_a_timeline(browser):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.wait import WebDriverWait

    (result,) = every(browser, "details[data-name^=good]")
    assert result.get_attribute("open") is None
    every(browser, "tr[data-name^=good] a")[0].click()
    assert "3.50 s" in result.text
    assert every(result, ".timeline .deadline, .timeline .drain")
    assert every(result, ".violation") == []

    every(browser, "nav input")[0].send_keys(Keys.BACKSPACE * 4)
    (skipped,) = every(browser, "details[data-name^=skip]")
    every(skipped, "summary")[0].click()
    WebDriverWait(browser, 60).until(lambda _: "needs Docker" in skipped.text)
