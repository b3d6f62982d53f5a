"""Opening a page in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def open_page(path, width=1200):
    """Yield a Playwright page. Fails if it asks for any other file, logs an error or overflows."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        address = path.resolve().as_uri()

        def note_request(request):
            if request.url != address and not request.url.startswith("data:"):
                faults.append(f"requested {request.url}")

        page.on("request", note_request)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("dialog", lambda dialog: (faults.append("ran a script"), dialog.dismiss()))
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        yield page
        browser.close()
    assert faults == []
