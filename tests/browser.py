"""Drives the Chromium on PATH."""

import shutil
from urllib.parse import urlsplit

import pytest
from django.test import Client

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_LOCAL = ("127.0.0.1", "localhost")
# Intercepting requests would block other hosts too, but it turns the browser's cache off.
_OFFLINE += ["--host-resolver-rules=MAP * ~NOTFOUND" + "".join(f", EXCLUDE {h}" for h in _LOCAL)]


def chromium_path():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


def start_chromium():
    if (path := chromium_path()) is None:
        pytest.skip("browser tests need `chromium` on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # As long as its actions wait, for a busy machine.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Django takes Playwright's event loop for asynchronous code and would refuse queries.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        yield browser
        browser.close()


def open_page(browser):
    """A test that provokes an error removes it from ``page.problems``."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    page = context.new_page()
    page.problems = problems = []

    def check(request):
        url = urlsplit(request.url)
        if url.netloc and url.hostname not in _LOCAL:
            problems.append(f"request to another host: {request.url}")

    context.on("request", check)
    page.on("console", lambda line: line.type == "error" and problems.append(line.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    yield page
    context.close()
    assert problems == [], problems


def log_in(page, url, user):
    """Gives the page a user's session on the live server."""
    client = Client()
    client.force_login(user)
    cookies = client.cookies.items()
    page.context.add_cookies([{"name": k, "value": c.value, "url": url} for k, c in cookies])
