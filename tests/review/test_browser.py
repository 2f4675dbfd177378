from playwright.sync_api import expect

from retrieval.archive.labels import labels_of
from tests.browser import log_in


def test_queue_is_emptied_by_keyboard_alone(page, live_server, unlabelled, admin):
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}/review/")

    def press(*keys, left):
        expect(page.locator("#queue li:focus")).to_have_count(1)
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#waiting")).to_have_text(f"{left} waiting")

    order = [int(card.get_attribute("data-id")) for card in page.locator("#queue li").all()]
    press("Enter", left=3)
    press("u", left=4)
    press("ArrowRight", "c", *"hand", "Enter", left=3)
    press("1", left=2)
    press("a", "Enter", left=0)

    stored = {pk: [given[:2] for given in own] for pk, own in labels_of(unlabelled).items()}
    expected = unlabelled | {order[1]: "hand"}
    assert stored == {pk: [(text, "confirmed")] for pk, text in expected.items()}


def test_a_stale_queue_asks_before_it_overwrites(page, live_server, unlabelled, admin, as_user):
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}/review/")
    pk = int(page.locator("#queue li:focus").get_attribute("data-id"))
    as_user(admin).post("/review/", {"image": pk, f"labels-{pk}": "hand"})

    for answer, left, label in ("Cancel", 4, "hand"), ("Overwrite", 3, unlabelled[pk]):
        page.click("#confirm")
        expect(page.locator("#question")).to_contain_text("hand")
        page.click(f"#question >> button:text('{answer}')")
        expect(page.locator("#waiting")).to_have_text(f"{left} waiting")
        assert [given[0] for given in labels_of([pk])[pk]] == [label]
    page.problems[:] = [problem for problem in page.problems if "409" not in problem]
