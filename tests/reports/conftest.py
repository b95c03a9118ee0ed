import shutil

import pytest

_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def visit(chromium):
    """Opens a page offline. The test fails if a script does, or if anything is asked of the network."""
    context = chromium.new_context(offline=True)
    troubles = []
    context.on("weberror", lambda error: troubles.append(error.error))
    context.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    context.on("request", lambda request: request.url.startswith("http") and troubles.append(request.url))

    def visit(address):
        page = context.new_page()
        page.goto(address if isinstance(address, str) else address.as_uri())
        page.wait_for_selector(
            "#results tbody tr, #why-none > *, #results-table .collapsible", state="attached"
        )
        return page

    yield visit
    context.close()
    assert not troubles
