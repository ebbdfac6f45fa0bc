"""Take the manual's pictures of the HTML report on the toy data set. Needs Playwright and Chromium."""

import io
import runpy
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

import detmap

ROOT = Path(__file__).parents[2]
TOYS, IMAGES = ROOT / "examples" / "toys", ROOT / "docs" / "images"


def save(page: Page, name: str) -> None:
    """Save the visible part of the page. A palette keeps the file small."""
    screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    screenshot.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(IMAGES / name, optimize=True)


def main() -> None:
    runpy.run_path(str(TOYS / "make.py"), run_name="__main__")
    result = detmap.evaluate(TOYS / "truth.json", TOYS / "baseline.json")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        detmap.report.write_report(result, report, images=TOYS / "images", title="The baseline model")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1180, "height": 945})
        page.goto(report.as_uri(), wait_until="networkidle")
        save(page, "report.png")
        page.set_viewport_size({"width": 1180, "height": 686})
        page.evaluate("scrollTo(0, document.getElementById('examples').offsetTop - 96)")  # just below the slider
        page.wait_for_timeout(500)  # the gallery is drawn as it comes into view
        save(page, "errors.png")


if __name__ == "__main__":
    main()
