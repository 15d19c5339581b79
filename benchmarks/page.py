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
            page.evaluate(_PAINTED)
            drawn = time.perf_counter()
            page.evaluate(_UNFOLD)
            page.evaluate(_PAINTED)
            seconds.append((drawn - start, time.perf_counter() - drawn))
        first, rest = map(statistics.median, zip(*seconds, strict=True))
        print(
            f"{file.stat().st_size / 1e6:.2f} MB, drawn in {first:.2f} s, and unfolded in {rest:.2f} s more"
        )


if __name__ == "__main__":
    main()
