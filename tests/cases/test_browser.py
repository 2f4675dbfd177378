from playwright.sync_api import expect

from tests.archive_fixtures import fill
from tests.browser import log_in
from tests.cases.conftest import hits


def test_find_label_all_hits_and_undo(page, live_server, empty, admin, monkeypatch):
    monkeypatch.setattr("retrieval.cases.views.PAGE", 3)
    fill(empty, regions=["chest", "skull"])
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}/archive/")
    page.get_by_role("searchbox").fill("chests")
    page.keyboard.press("Enter")
    expect(page.locator(".understood")).to_contain_text("category: chest")

    page.get_by_label("All 4 hits").check()
    expect(page.locator("#selected")).to_have_text("4 images selected")
    page.locator("[name=ticked]").first.uncheck()
    expect(page.locator("#selected")).to_have_text("2 images selected")
    page.get_by_label("Finding to mark").fill("effusion")
    page.keyboard.press("Enter")
    expect(page.locator(".notice.success")).to_contain_text("” as present for 2 images")

    page.get_by_label("All 4 hits").check()
    page.get_by_label("New label").fill("lung")
    page.keyboard.press("Enter")
    expect(page.locator("#hits")).to_have_text("0 images")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#hits")).to_have_text("4 images")
    assert len(hits("effusion chest").ids) == 2


def test_back_ticks_the_same_images_and_no_others(page, live_server, empty, admin):
    fill(empty, regions=["chest"])
    log_in(page, live_server.url, admin)
    # Routing turns the browser's cache off, so Back loads the page anew.
    page.route("**/archive/*", lambda route: route.continue_())
    page.goto(f"{live_server.url}/archive/?match=chest")
    ticked = page.locator("[name=ticked]:checked")
    page.locator("[name=ticked]").first.check()
    page.goto(f"{live_server.url}/cohorts/")
    page.go_back()
    expect(ticked).to_have_count(1)
    page.get_by_label("New label").fill("lung")
    page.keyboard.press("Enter")
    expect(page.locator("#hits")).to_have_text("3 images")
    page.go_back()
    expect(page.locator("#hits")).to_have_text("3 images")
    expect(ticked).to_have_count(0)
