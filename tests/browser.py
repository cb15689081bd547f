"""A real Chromium, which may reach only the addresses that a test names."""

import shutil
from contextlib import contextmanager

import pytest


@contextmanager
def browser_page(*allowed):
    """Yields the page, and a list that gathers its other requests and its errors."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    faults = []

    def gate(route):
        if route.request.url.startswith(allowed):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with playwright.sync_playwright() as driver:
        # Playwright itself turns off background networking, updates and sync.
        browser = driver.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        context = browser.new_context(viewport={"width": 1400, "height": 900})
        context.route("**/*", gate)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page, faults
