import random

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import phantom_file
from tests.server import PASSWORD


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


def search(page, region="chest"):
    with page.expect_navigation():
        page.set_input_files("[name=image]", file("a.png", phantom_file(region, 50)[0]))
    return shown(page)


def press(page, selector):
    with page.expect_navigation():
        page.click(selector)


def open_tool(page, name):
    if not page.locator(f"#{name}-tool[open]").count():
        page.click(f"#{name}-tool summary")
    page.wait_for_selector(f"#{name}-tool .panel > *")


def drop(page, selector, data):
    script = """(bytes) => { const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], "b.png")); return transfer; }"""
    with page.expect_navigation():
        page.dispatch_event(
            selector, "drop", {"dataTransfer": page.evaluate_handle(script, [*data])}
        )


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

    first = search(page)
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


def test_work_in_progress_outlasts_the_viewer_a_refusal_a_filter_and_the_login(page):
    page.set_viewport_size({"width": 1366, "height": 650})
    first = search(page)
    near, far = first[0], first[-1]
    page.fill(f"#rating-{near}", "1")
    page.fill(f"#rating-{far}", "-0.5")
    page.check(f"#tick-{far}")
    top = page.evaluate("scrollY")
    expect(page.locator("#example")).to_be_in_viewport(ratio=1)
    press(page, f"[data-image='{far}'] a")
    page.wait_for_selector(".pane[data-state=full]")
    with page.expect_navigation():
        page.keyboard.press("Escape")
    expect(page.locator(f"#tick-{far}")).to_be_checked()
    assert page.evaluate("scrollY") == top > 0

    open_tool(page, "filters")
    page.fill("[name=match]", "chest")
    page.fill("[name=date]", "May")
    press(page, "#filters-tool button")
    expect(page.locator(".notice.error:visible")).to_be_in_viewport()
    expect(page.locator("[name=date]")).to_have_value("May")
    page.fill("[name=date]", "")
    press(page, "#filters-tool button")
    assert far not in shown(page)
    open_tool(page, "collect")
    page.get_by_label("Teaching set").fill("Ribs")
    press(page, "#collect-tool button")
    assert [image.pk for image in TeachingSet.objects.get().images.all()] == [int(far)]

    Session.objects.all().delete()
    press(page, "#rate button")
    page.get_by_label("Username").fill("radiologist")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "[type=submit]")
    expect(page.locator("#rate button")).to_have_text("Refine (2)")
    with page.expect_navigation():
        page.dblclick("#rate button")
    assert [step.spec["ratings"] for step in Query.objects.order_by("pk")][1:] == [
        {},
        {near: 1, far: -0.5},
    ]
    expect(page.locator("#rate button")).to_have_text("Refine")

    page.check(f"#tick-{near}")
    press(page, "#logout button")
    assert page.evaluate("Object.values(sessionStorage)") == ["/login/"]  # That is htmx's.


def test_a_stale_tab_asks_before_it_unshares_a_query(page, colleague):
    search(page)
    open_tool(page, "share")
    newer = page.context.new_page()
    newer.goto(page.url)
    open_tool(newer, "share")
    newer.get_by_label("colleague").check()
    press(newer, "#share-tool button")

    press(page, "#share-tool button")
    expect(page.get_by_text("Shared with is now “colleague”")).to_be_visible()
    assert colleague.shared_queries.exists()
    with page.expect_navigation():
        page.get_by_role("button", name="Overwrite").click()
    expect(page.locator(".notice.success")).to_have_text("It is shared with nobody.")
    assert not colleague.shared_queries.exists()
    page.problems[:] = [each for each in page.problems if "409" not in each]


def test_a_row_of_a_running_batch_opens_in_another_tab_and_the_batch_goes_on(page):
    files = [file(f"{region}.png", phantom_file(region, 50)[0]) for region in ("chest", "skull")]
    held = []
    page.route("**/batch/?*", lambda route: held.append(route))
    page.set_input_files("[name=image]", files)

    def let_one_through():
        while not held:
            page.wait_for_timeout(10)
        held.pop().continue_()

    let_one_through()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Query").click()
    expect(opened.value.locator("#posteriors")).to_contain_text("chest")
    let_one_through()
    expect(page.get_by_role("status")).to_have_text("2 files")


def test_what_applies_is_shown_beside_any_tool_and_can_be_removed(page):
    page.set_viewport_size({"width": 1366, "height": 650})
    first = search(page)
    open_tool(page, "filters")
    page.select_option("#view", "lateral")
    press(page, "#filters-tool button")
    open_tool(page, "combine")
    press(page, "[value=and]")
    open_tool(page, "combine")
    drop(page, "#combine-tool .drop", phantom_file("skull", 50)[0])
    chips = page.locator("#applied .chip")
    expect(chips).to_have_text(["lateral view", "more examples", "AND another result"])
    for name in ["filters", "combine", "collect", "keep", "share", "export", "options"]:
        open_tool(page, name)
        expect(page.locator("#neighbours img").first).to_be_in_viewport(ratio=1)
        expect(chips.first).to_be_in_viewport()
    press(page, "text=Clear filters")
    press(page, "[aria-label='Remove: more examples']")
    press(page, "#applied .chip")
    assert (chips.count(), shown(page)) == (0, first)


def test_a_batch_says_which_files_it_lacks_and_takes_them_again(page):
    files = [file(f"{region}.png", phantom_file(region, 50)[0]) for region in ("chest", "skull")]
    page.route("**/batch/?*", lambda route: route.abort())
    page.set_input_files("[name=image]", files)
    status = page.get_by_role("status")
    expect(status).to_have_text("0 of 2 files; 2 not searched")
    page.unroute("**/batch/?*")
    page.route("**/batch/?*", lambda route: route.abort(), times=1)
    page.click("text=Try again")
    expect(status).to_have_text("1 of 2 files; 1 not searched")
    page.click("nav >> text=Saved")
    press(page, "nav >> text=Queries")
    press(page, "#last-batch")
    expect(page.locator("#batch tbody tr").first).to_contain_text("could not be reached")
    page.set_input_files("#again input", files)
    expect(page.locator("#batch td:nth-child(3)")).to_contain_text(["chest", "skull"])
    assert Query.objects.count() == 2
    page.problems[:] = [each for each in page.problems if "ERR_FAILED" not in each]


class Walk:
    """A user who does one thing after another, and remembers the ratings not yet sent."""

    def __init__(self, page, seed):
        self.page, self.random, self.unsent, self.rated = page, random.Random(seed), {}, set()

    def _fresh(self):
        """An image on the page that has no rating yet, or None."""
        image = self.random.choice(
            [pk for pk in shown(self.page) if pk not in self.rated] or [None]
        )
        self.rated.add(image)
        return image

    def _any(self, selector):
        if found := self.page.locator(selector).all():
            with self.page.expect_navigation():
                self.random.choice(found).click()

    def rate(self):
        if image := self._fresh():
            self.unsent[image] = self.random.choice([-1, -0.5, 0.5, 1])
            self.page.fill(f"#rating-{image}", str(self.unsent[image]))

    def view(self):
        if image := self._fresh():
            press(self.page, f"[data-image='{image}'] a")
            self.page.wait_for_selector(f"[name=rating-{image}]")
            self.page.keyboard.press("a")
            self.unsent[image] = 1
            if self.random.random() < 0.5:
                self.page.go_back()
            else:
                with self.page.expect_navigation():
                    self.page.keyboard.press("Escape")

    def refine(self):
        press(self.page, "#rate button")
        step = Query.objects.get(pk=self.page.url.split("/")[4])
        assert self.unsent.items() <= step.spec["ratings"].items()
        self.unsent = {}

    def filter(self):
        open_tool(self.page, "filters")
        self.page.select_option("#view", self.random.choice(["frontal", "lateral", ""]))
        press(self.page, "#filters-tool button")

    def combine(self):
        open_tool(self.page, "combine")
        self._any("#combine-tool button")

    def options(self):
        open_tool(self.page, "options")
        self.page.select_option("#level", index=self.random.randrange(4))
        press(self.page, "#options button")

    def collect(self):
        if tiles := shown(self.page):
            open_tool(self.page, "collect")
            self.page.check(f"#tick-{self.random.choice(tiles)}")
            self.page.get_by_label("Teaching set").fill("Walk")
            press(self.page, "#collect-tool button")

    def keep(self):
        open_tool(self.page, "keep")
        self.page.fill("#keep-tool [name=name]", f"Walk {self.random.random()}")
        press(self.page, "[value=keep]")

    def share(self):
        open_tool(self.page, "share")
        self.page.get_by_label("colleague").click()
        press(self.page, "[value=share]")

    def export(self):
        open_tool(self.page, "export")
        press(self.page, "text=Sheet to print")
        press(self.page, "text=Back")

    def remove(self):
        self._any("#applied button")

    def undo(self):
        self._any("#undo[href], #redo[href], #history a:not([aria-current])")

    def back(self):
        self.page.go_back()
        if not self.page.locator("#collect[data-draft^=ticks]").count():
            self.page.go_forward()


@pytest.mark.parametrize("seed", range(2))
def test_a_random_walk_meets_no_server_error_and_loses_no_rating(page, collection, colleague, seed):
    """The page fixture fails the test on any failed request."""
    if seed % 2:
        page.goto(f"{page.url}?image={collection.images.first().pk}")
    else:
        search(page)
    walk = Walk(page, seed)
    moves = [name for name in vars(Walk) if not name.startswith("_")] + ["rate", "view", "back"]
    for move in ["rate", *walk.random.sample(moves, len(moves)), "refine"]:
        getattr(walk, move)()
        count = f" ({len(walk.unsent)})" if walk.unsent else ""
        expect(page.locator("#rate button"), move).to_have_text(f"Refine{count}")
        for image in walk.unsent.keys() & shown(page):
            expect(page.locator(f"#rating-{image}"), move).to_have_value(str(walk.unsent[image]))
