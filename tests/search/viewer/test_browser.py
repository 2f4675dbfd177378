import numpy as np
from playwright.sync_api import expect

from retrieval.archive.models import Image
from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import add_file
from tests.browser import log_in
from tests.features.imaging.files import dicom
from tests.search.viewer.films import add_film, body, shifted

GREY = """(canvas, [x, y]) => new Promise((resolve) => requestAnimationFrame(() => resolve(
    canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data[0])))"""


def grey(page, pane, x=0.5, y=0.5):
    return page.locator(f"#{pane} canvas").evaluate(GREY, [x, y])


def test_result_is_read_by_keyboard_alone(page, live_server, collection, radiologist):
    log_in(page, live_server.url, radiologist)
    query = Image.objects.get(path="chest-0.png")
    page.goto(f"{live_server.url}/viewer/?result=/%3Fimage%3D{query.pk}")
    press, title = page.keyboard.press, page.locator("#second .title")
    expect(title).to_contain_text("1 · Image")
    press("ArrowRight")
    expect(title).to_contain_text("2 · Image")
    expect(page.locator("#shares")).to_contain_text("Shape")
    expect(page.locator(".pane[data-state=full]")).to_have_count(2)

    plain, fitted = grey(page, "second"), page.locator("#first .size").inner_text()
    press("i")
    assert grey(page, "second") == 255 - plain
    press("+")
    expect(page.locator("#first .size")).not_to_have_text(fitted)
    press("Space")
    expect(page.locator("#first .size")).to_have_text(fitted)
    assert grey(page, "second") == plain

    shot = page.locator("#first").screenshot()
    press("d")
    assert page.locator("#first").screenshot() != shot
    page.reload()
    expect(title).to_contain_text("2 · Image")
    press("Escape")
    page.wait_for_url(f"**/?image={query.pk}")


def test_late_answer_about_an_earlier_result_is_dropped(page, live_server, collection, radiologist):
    log_in(page, live_server.url, radiologist)
    query = Image.objects.get(path="chest-0.png")
    held = []
    page.route("**/viewer/about/**", lambda route: held.append(route))

    def answer(text):
        while not held:
            page.wait_for_timeout(10)
        with page.expect_event("requestfinished", lambda request: "/about/" in request.url):
            held.pop().fulfill(body=text)

    with page.expect_request("**/viewer/about/**"):
        page.goto(f"{live_server.url}/viewer/?result=/%3Fimage%3D{query.pk}")
    with page.expect_request("**/viewer/about/**"):
        page.keyboard.press("ArrowRight")
        answer("first")
    expect(page.locator("#about")).to_be_empty()
    answer("second")
    expect(page.locator("#about")).to_have_text("second")


def test_admin_windows_rotates_masks_and_releases(page, live_server, empty, admin):
    ramp = np.tile(np.arange(0, 4000, 20, np.uint16), (200, 1))
    data = dicom(ramp, WindowCenter=1000, WindowWidth=1000, BurnedInAnnotation="YES")
    image = add_file(empty, data)
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}/archive/{image.pk}/masks/")
    expect(page.locator("#first .size")).to_contain_text("200 × 200 · 12 bit")  # noqa: RUF001

    def drag(*points):
        box = page.locator("#first canvas").bounding_box()
        for step, (x, y) in zip((page.mouse.down, page.mouse.up), points, strict=True):
            page.mouse.move(box["x"] + box["width"] / 2 + x, box["y"] + box["height"] / 2 + y)
            step()

    assert grey(page, "first") == 255
    page.get_by_role("button", name="Window").click()
    drag((0, -250), (0, 250))  # One window's width up the scale, to values that 8 bits have lost.
    assert abs(grey(page, "first") - 126) < 4

    page.keyboard.press("r")
    page.get_by_role("button", name="Mask", exact=True).click()
    drag((0, 0), (500, 500))
    page.get_by_label("Release it").check()
    page.get_by_role("button", name="Save masks").click()
    expect(page.get_by_text("The masks are saved.")).to_be_visible()
    image.refresh_from_db()
    assert (np.round(image.masks, 1).tolist(), image.held) == ([[0.5, 0, 1, 0.5]], False)


def test_window_ratings_and_sets_carry_on(page, live_server, collection, radiologist):
    log_in(page, live_server.url, radiologist)
    query = Image.objects.get(path="chest-0.png")
    page.goto(f"{live_server.url}/viewer/?result=/%3Fimage%3D{query.pk}%26k%3D3")
    press, title = page.keyboard.press, page.locator("#second .title")
    first, second = (page.locator("#strip a").nth(n).get_attribute("data-id") for n in (1, 2))
    expect(page.locator(".pane[data-state=full]")).to_have_count(2)
    for key in "]", "I", "A":  # As under Caps Lock.
        press(key)
    page.get_by_role("button", name="Next").click()
    expect(title).to_contain_text(f"2 · Image {second}")
    expect(page.locator("#second[data-state=full] .size")).to_contain_text("bit")
    expect(page.locator("#second .window")).to_contain_text("inverted · W 296")
    press("u")
    press("c")
    page.keyboard.type("Round\n")
    expect(page.locator("#collected")).to_contain_text("Round")
    assert [str(image.pk) for image in TeachingSet.objects.get().images.all()] == [second]

    press("Escape")
    expect(page.locator(f"#neighbours [name=rating-{first}]")).to_have_value("1")
    page.locator(f"#neighbours [name=rating-{second}]").fill("-0.5")
    page.locator(f"#neighbours [data-image='{second}'] > a").click()
    expect(page.get_by_role("slider")).to_have_value("-0.5")
    page.get_by_role("button", name="Refine").click()
    page.wait_for_url("**/queries/**")
    assert Query.objects.latest("pk").spec["ratings"] == {first: 1, second: -0.5}


def test_previous_film_is_aligned_and_flickers(page, live_server, empty, radiologist):
    now = add_film(empty, 0, "20200301")
    add_film(empty, 1, "20200201")
    add_film(empty, shifted(body(0), 9, 6), "20200101")
    log_in(page, live_server.url, radiologist)
    page.goto(live_server.url + now.get_absolute_url())
    page.get_by_text("Compare with the previous film").click()
    expect(page.locator("#second .title")).to_contain_text("2020-02-01")
    page.get_by_role("button", name="Older").click()
    expect(page.locator(".pane[data-state=full]")).to_have_count(2)
    expect(page.locator("#second .window")).to_contain_text("aligned")

    def difference():
        places = [(x, y) for x in (0.3, 0.42, 0.7) for y in (0.35, 0.5, 0.65)]
        return np.mean([abs(grey(page, "first", *p) - grey(page, "second", *p)) for p in places])

    press, front = page.keyboard.press, page.locator(".stacked .active .title")
    press("r")
    aligned = difference()
    press("g")
    assert aligned < 4 < difference()

    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.get_by_role("button", name="Flicker").click()
    for words in "earlier", "Current", "earlier":
        expect(front).to_contain_text(words)
        page.clock.run_for(700)
    page.emulate_media(reduced_motion="reduce")
    expect(front).to_have_count(0)
    for words in "earlier", "Current":
        press("f")
        page.clock.run_for(700)
        expect(front).to_contain_text(words)
    press("Escape")
    expect(front).to_have_count(0)
    assert "/compare/" in page.url


def test_a_teaching_set_is_stepped_through_and_a_removed_image_is_put_back(
    page, live_server, collection, radiologist
):
    ribs = TeachingSet.objects.create(owner=radiologist, name="Ribs")
    ribs.images.set(images := list(Image.objects.order_by("pk")[:3]))
    log_in(page, live_server.url, radiologist)
    page.goto(live_server.url + ribs.get_absolute_url())
    page.get_by_label(f"Remove image {images[2].pk}").click()
    page.get_by_role("button", name="Put it back").click()
    expect(page.locator(".cards li")).to_have_count(3)
    page.get_by_alt_text(f"Image {images[1].pk}").click()
    expect(page.locator(".pane .title")).to_contain_text("Ribs · 2 of 3")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#about h2")).to_have_text(f"Image {images[2].pk}")
    expect(page.locator(".pane[data-state=full]")).to_have_count(1)
    page.keyboard.press("Escape")
    page.wait_for_url(f"**{ribs.get_absolute_url()}")


def test_a_closest_example_opens_beside_the_query(page, live_server, collection, radiologist):
    log_in(page, live_server.url, radiologist)
    query = Image.objects.get(path="chest-0.png")
    page.goto(f"{live_server.url}/viewer/?result=/%3Fimage%3D{query.pk}%26category%3Dskull")
    carrier = page.locator("#carriers a").first
    pk = carrier.get_attribute("data-id")
    carrier.click()
    expect(page.locator("#second .title")).to_contain_text(f"Image {pk} · not among the results")
    expect(page.locator("#first .title")).to_contain_text(f"Query · Image {query.pk}")
