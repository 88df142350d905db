"""Uses a report in headless Chromium and prints what it saw, as JSON: browse.py PAGE SCREENSHOT."""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

# How many of the chart's pixels are painted.
INK = """() => {
  const chart = document.getElementById('chart');
  const pixels = chart.getContext('2d').getImageData(0, 0, chart.width, chart.height).data;
  return pixels.filter((value, index) => index % 4 == 3 && value).length;
}"""


def use_timeline(page: Page) -> dict[str, object]:
    rows = page.locator("#rows > div")
    seen: dict[str, object] = {"ink": page.evaluate(INK), "rows": rows.count(), "all": page.inner_text("#shown")}
    page.locator("#calls").evaluate("list => { list.scrollTop = list.scrollHeight; list.onscroll(); }")
    seen["last"] = rows.last.inner_text()
    before = page.locator("#chart").screenshot()
    page.hover("#chart")
    page.mouse.wheel(0, -100)
    seen["zoomed"] = page.locator("#chart").screenshot() != before
    page.fill("#filter", "cudamalloc")
    seen["filtered"] = page.inner_text("#shown")
    return seen


def main(report: Path, screenshot: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1040, "height": 800})
        errors: list[str] = []
        requests: list[str] = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.resolve().as_uri())
        # Cards out of view are not laid out until they are needed.
        page.add_style_tag(content="article { content-visibility: visible }")
        page.screenshot(path=screenshot, full_page=True)
        seen = {
            "title": page.title(),
            "findings": page.locator("article").all_inner_texts(),
            "pictures": page.locator("article svg").all_text_contents(),
            **use_timeline(page),
        }
        print(json.dumps({**seen, "errors": errors, "requests": len(requests)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
