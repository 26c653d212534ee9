"""An operator's night, in real Chromium."""

import shutil
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from tests.console.visitors import PAGES, console_app, leave_unknown, let_pass
from tests.support import config
from tests.support.waiting import wait_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

expect.set_options(timeout=20_000)

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


# Not for the whole session: Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*quiet, "--disable-sync"])


@pytest.fixture
def address(world):
    server = uvicorn.Server(uvicorn.Config(console_app(world.core), log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        wait_for(lambda: server.started)
        yield f"http://127.0.0.1:{port}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(browser, address):
    """Signed in. A script's error, or anything that the Content-Security-Policy blocks, fails the test."""
    complaints = []
    with browser.new_context(base_url=address) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.goto("/")
        page.get_by_label("Token").fill(config.OPERATOR)
        page.keyboard.press("Enter")
        expect(heading(page)).to_have_text("Overview")
        yield page
    assert complaints == []


def heading(page):
    return page.get_by_role("heading", level=1)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_search_for_an_order_read_its_timeline_and_redrive_it(world, page):
    world.seed("p1:1")
    leave_unknown(world, ["p1:1"], payment_id="p1", order_id="order/77")
    world.run(minutes=11)
    world.van_a.heal()

    page.keyboard.press("/")
    page.keyboard.type("order/77\n")
    expect(heading(page)).to_have_text("Payment p1")
    expect(page.get_by_role("region", name="What has happened")).to_contain_text("Moved to the focused queue")
    expect(page.get_by_role("region", name="What happens next")).to_contain_text("Ask van_a")

    press(page, "Re-drive")
    expect(heading(page)).to_have_text("Re-drove 1 transaction")
    world.run(seconds=1)
    page.get_by_role("link", name="Continue").click()

    expect(page.get_by_role("region", name="What has happened")).to_contain_text("Re-driven by oncall")
    expect(page.get_by_role("region", name="Attempt 1")).to_contain_text("Success")
    assert world.cases() == []


def test_resolve_one_after_a_preview_and_the_rest_in_bulk(world, page):
    leave_unknown(world, ["t1", "t2", "t3"])
    leave_unknown(world, ["other"], provider="van_b")
    let_pass(world, minutes=11)

    page.get_by_role("link", name="Transactions", exact=True).click()
    page.get_by_role("combobox", name="Provider").select_option("van_a")
    press(page, "Search")
    assert "provider=van_a" in page.url
    page.get_by_role("link", name="t1", exact=True).click()
    page.get_by_text("Resolve by hand").click()
    page.get_by_label("Outcome").select_option("SUCCESS")
    page.get_by_label("Reason").fill("on the bank's statement")
    press(page, "Preview")
    expect(page.get_by_text("The gateway is told: transaction.succeeded")).to_be_visible()
    assert world.state("t1") == "TIMEOUT"
    press(page, "Resolve 1 transaction as success")
    expect(heading(page)).to_have_text("Resolved 1 transaction as success")

    page.get_by_role("link", name="Focused", exact=True).click()
    page.get_by_role("navigation", name="Groups").get_by_text("van_a").click()
    page.get_by_role("combobox", name="Action").select_option("FAILED")
    page.get_by_label("Apply to").select_option("all")
    page.get_by_label("Reason").fill("van_a confirms that none arrived")
    press(page, "Preview")
    press(page, "Resolve 2 transactions as failed")
    expect(heading(page)).to_have_text("Resolved 2 transactions as failed")

    page.get_by_role("link", name="Cases", exact=True).click()
    page.get_by_label("Tick every row").check()
    page.get_by_role("combobox", name="Action").select_option("close")
    page.get_by_label("Reason", exact=True).fill("raised with van_b")
    press(page, "Preview")
    press(page, "Close 1 case")
    expect(heading(page)).to_have_text("Closed 1 case")

    assert [world.state(each) for each in ("t1", "t2", "t3", "other")] == [
        "SUCCESS",
        "FAILED",
        "FAILED",
        "TIMEOUT",
    ]


def test_pause_a_provider_and_let_it_go_on(world, page):
    def switch(mode):
        page.get_by_role("radio", name=mode).check()
        page.get_by_label("Reason").fill("maintenance window")
        press(page, "Switch mode")

    page.get_by_role("link", name="van_a").click()
    switch("Paused")
    expect(page.get_by_text("oncall switched it to paused")).to_be_visible()
    world.seed("t1")
    world.report("t1")
    world.run(minutes=1)
    assert world.state("t1") == "TIMEOUT"

    switch("Configured")
    expect(page.get_by_text("It is active, as configured.")).to_be_visible()
    world.run(minutes=1)
    assert world.state("t1") == "SUCCESS"

    press(page, "Sign out")
    expect(heading(page)).to_have_text("Sign in")


def test_the_overview_refreshes_itself_and_says_when_it_cannot(world, page):
    page.clock.install()
    page.reload()
    leave_unknown(world, ["t1"])

    page.clock.fast_forward(15_000)
    expect(page.get_by_text("49.90 EUR")).to_be_visible()
    expect(page.get_by_role("img", name="Timeouts")).to_be_visible()

    page.route("**/console/", lambda route: route.fulfill(body="a proxy's page"))
    page.clock.fast_forward(15_000)
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_no_page_is_wider_than_a_phone(world, page):
    leave_unknown(world, ["x" * 200], merchant_id="y" * 200)
    let_pass(world, minutes=11)
    page.set_viewport_size({"width": 360, "height": 700})

    for path in [*PAGES, "/provider?name=van_a", "/payment?id=" + "x" * 200]:
        page.goto("/console" + path)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360, path
