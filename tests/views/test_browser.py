"""Reports in headless Chromium, offline."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import ontogeny
from tests.classifiers import planted_run, profiled, rows
from tests.views.test_page import with_markup

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = (
    '<img src="https://example.invalid/x" onerror="window.ran=1"><script>window.ran=1</script>' + "w" * 200
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def reports(folder):
    rng = np.random.default_rng(0)
    (x, y), names = rows(400, rng), np.array([MARKUP, "=1+1"])
    yield ontogeny.Report(with_markup())
    yield profiled(
        planted_run(folder / "run", [(0,), (1,), (1, 3)]),
        train=(x[:200], names[y[:200]]),
        test=(x[200:], names[y[200:]]),
        labels=names,
    )
    yield ontogeny.holdout(
        {MARKUP: x[:, 0] ** 2, "b": x[:, 1] ** 2}, loss_column=[MARKUP, "b"], ordered=True, loss_cap=3
    )
    yield ontogeny.skills({"passed": y, "skills": names[y]})


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_a_report_asks_for_nothing_runs_nothing_and_fits_the_window(tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        # The page's own policy is switched off, so that it cannot hide a failure to escape.
        page, requests = browser.new_context(offline=True, bypass_csp=True).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        for report in reports(tmp_path):
            report.save(tmp_path / "out")
            requests.clear()
            page.goto(address := (tmp_path / "out/report.html").as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert [url for url in requests if not url.startswith("data:")] == [address]
            assert page.evaluate("[window.ran, document.scripts.length]") == [None, 0]
            assert "<" in page.inner_text("main")
            for width in (400, 1400):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
