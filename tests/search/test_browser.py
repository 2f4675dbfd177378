import pytest
from playwright.sync_api import expect

from tests.archive_fixtures import phantom_file


@pytest.fixture
def page(page, live_server, as_user, radiologist, collection, settings):
    session = as_user(radiologist).cookies[settings.SESSION_COOKIE_NAME]
    page.context.add_cookies(
        [{"name": session.key, "value": session.value, "url": live_server.url}]
    )
    page.goto(live_server.url)
    return page


def file(name, data):
    return {"name": name, "mimeType": "image/png", "buffer": data}


def shown(page):
    return page.locator("#neighbours li").evaluate_all("all => all.map(li => li.dataset.image)")


def test_feedback_undo_a_filter_and_and_by_keyboard_alone(page, collection):
    def tab_to(selector):
        for _ in range(150):
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
            page.keyboard.press("Tab")
        raise AssertionError(f"The Tab key never reaches {selector}.")

    def go(key="Enter"):
        with page.expect_navigation():
            page.keyboard.press(key)

    with page.expect_navigation():
        page.set_input_files("[name=image]", file("a.png", phantom_file("chest", 50)[0]))
    first = shown(page)
    tab_to(f"#rating-{first[0]}")
    page.keyboard.press("Home")
    tab_to(f"#rating-{first[2]}")
    page.keyboard.press("End")
    go()
    assert (shown(page)[0], shown(page)[-1]) == (first[2], first[0])
    go("Control+z")
    assert shown(page) == first

    tab_to("#filters-tool summary")
    page.keyboard.press("Enter")
    page.wait_for_selector("#category")
    tab_to("#category")
    page.keyboard.type("chest")
    tab_to("#filters-tool button")
    go()
    chests = collection.images.filter(path__startswith="chest")
    assert set(shown(page)) == {str(image.pk) for image in chests}

    tab_to("#combine-tool summary")
    page.keyboard.press("Enter")
    page.wait_for_selector("[name=other]")
    tab_to("[name=other]")
    page.keyboard.type("2")
    tab_to("[value=and]")
    go()
    expect(page.locator("#history [aria-current]")).to_have_text("4. Step 3 AND step 2")
    assert (len(shown(page)), shown(page)[-1]) == (4, first[0])


def test_a_batch_leads_to_a_result_whose_images_are_collected(page):
    files = [file(f"<{r}>.png", phantom_file(r, 50)[0]) for r in ("chest", "skull")]
    page.set_input_files("[name=image]", [files[0], file("cut.png", b"cut"), files[1]])
    expect(page.get_by_role("status")).to_have_text("3 files")
    page.get_by_role("link", name="Query").last.click()
    page.get_by_text("Collect", exact=True).click()
    page.locator(".tick").first.check()
    page.get_by_label("Teaching set").fill("Skulls")
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.locator(".notice.success")).to_contain_text("Skulls")

    while "/batch/" not in page.url:
        page.go_back()
    expect(page.locator("#batch td:nth-child(3)")).to_contain_text(["chest", "image", "skull"])
    expect(page.locator("#batch .name")).to_have_text(["<chest>.png", "cut.png", "<skull>.png"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as CSV").click()
    assert '"<skull>.png"' in download.value.path().read_text()
