"""The size of a page with 100 checkpoints and 50 curves, and how long Chromium takes to draw it.

python -m benchmarks.page
"""

import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.views.long_run import long_run
from tests.views.test_browser import CHROMIUM, QUIET

_UNFOLD = "document.querySelectorAll('details').forEach(each => each.open = true)"
_PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        long_run().save(folder)
        file, seconds = Path(folder, "report.html"), []
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        for _ in range(5):
            page, start = browser.new_context(offline=True).new_page(), time.perf_counter()
            page.goto(file.as_uri())
            page.evaluate(_UNFOLD)
            page.evaluate(_PAINTED)
            seconds.append(time.perf_counter() - start)
        print(f"{file.stat().st_size / 1e6:.2f} MB, drawn and unfolded in {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
