import pytest
from playwright.sync_api import expect

from retrieval.archive.findings import Statement, box, set_findings, statements_of
from retrieval.archive.models import Image
from retrieval.pipeline.redraw import set_mirrored
from retrieval.review.models import Proposal
from tests.archive_fixtures import add_file, phantom_file
from tests.browser import log_in

#: Whether the canvas has a pixel in the colour of a stated outline.
OUTLINED = """(canvas) => new Promise((resolve) => requestAnimationFrame(() => resolve(
    new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.buffer).includes(0xff6b8fff))))"""


def drag(page, pane, image, start, end):
    """Between two fractions of the picture as a pane first shows it."""
    area = page.locator(f"#{pane} canvas").bounding_box()
    scale = min(area["width"] / image.width, area["height"] / image.height)

    def move(x, y):
        page.mouse.move(
            area["x"] + area["width"] / 2 + (x - 0.5) * image.width * scale,
            area["y"] + area["height"] / 2 + (y - 0.5) * image.height * scale,
        )

    move(*start)
    page.mouse.down()
    move(*end)
    page.mouse.up()


def test_a_box_is_drawn_on_a_mirrored_picture_and_removed(page, live_server, collection, admin):
    log_in(page, live_server.url, admin)
    image = Image.objects.get(path="chest-0.png")
    page.goto(f"{live_server.url}/viewer/?at={image.pk}&edit")
    expect(page.locator(".pane[data-state=full]")).to_have_count(1)
    page.keyboard.press("h")
    page.get_by_label("Notes", exact=True).press_sequentially("hi r")
    page.get_by_label("The finding's name").fill("Nodule")
    page.get_by_role("button", name="Draw a box").click()
    drag(page, "first", image, (0.1, 0.2), (0.3, 0.6))
    expect(page.locator(".statement")).to_contain_text("1 outline")
    [(*stated, [outline])] = statements_of([image.pk])[image.pk]
    assert stated == ["nodule", True, "confirmed"]
    assert [*outline[0], *outline[2]] == pytest.approx([0.7, 0.2, 0.9, 0.6], abs=0.01)
    expect(page.get_by_label("Notes", exact=True)).to_have_value("hi r")

    canvas = page.locator("#first canvas")
    assert canvas.evaluate(OUTLINED)
    page.get_by_role("button", name="Outlines").click()
    assert not canvas.evaluate(OUTLINED)
    page.get_by_role("button", name="Outlines").click()
    page.get_by_role("button", name="Remove outline 1").click()
    expect(page.locator(".statement")).not_to_contain_text("outline")
    assert not canvas.evaluate(OUTLINED)
    page.get_by_role("button", name="Save the notes").click()
    expect(page.locator("p.notes")).to_have_text("hi r")


def test_a_viewer_with_a_film_from_before_its_flip_shows_no_outline_and_saves_no_box(
    page, live_server, empty, admin
):
    log_in(page, live_server.url, admin)
    image = add_file(empty, phantom_file("chest", 0)[0])
    set_findings(empty, {image.pk: [Statement("mass", True, outlines=[box(0.1, 0.2, 0.3, 0.4)])]})
    page.goto(f"{live_server.url}/viewer/?at={image.pk}&edit")
    expect(page.locator(".pane[data-state=full]")).to_have_count(1)
    page.get_by_label("Notes", exact=True).fill("Unsent")
    set_mirrored(image, True)
    form = page.get_by_role("form", name="Another finding")
    form.get_by_label("The finding's name").fill("Effusion")
    form.get_by_role("button", name="Absent").click()
    expect(page.get_by_text("has been masked, flipped or replaced")).to_be_visible()
    assert not page.locator("#first canvas").evaluate(OUTLINED)
    form.get_by_label("The finding's name").fill("Nodule")
    form.get_by_role("button", name="Draw a box").click()
    drag(page, "first", image, (0.1, 0.2), (0.3, 0.6))
    expect(page.get_by_text("Your box was not saved")).to_be_visible()
    expect(page.get_by_label("Notes", exact=True)).to_have_value("Unsent")
    assert [each.name for each in statements_of([image.pk])[image.pk]] == ["effusion", "mass"]


def test_a_neighbour_shows_its_own_outlines_and_takes_a_proposal(
    page, live_server, collection, radiologist
):
    log_in(page, live_server.url, radiologist)
    query, other = (Image.objects.get(path=f"chest-{seed}.png") for seed in (0, 2))
    set_findings(
        collection, {other.pk: [Statement("mass", True, outlines=[box(0.2, 0.2, 0.6, 0.6)])]}
    )
    page.goto(f"{live_server.url}/viewer/?result=/%3Fimage%3D{query.pk}&at={other.pk}")
    expect(page.locator(".pane[data-state=full]")).to_have_count(2)
    about = page.locator("#about")
    about.get_by_text("Propose findings and notes").click()
    drawn = [page.locator(f"#{pane} canvas").evaluate(OUTLINED) for pane in ("first", "second")]
    assert drawn == [False, True]

    draw = about.get_by_role("form", name="mass").get_by_role("button", name="Draw a box")
    draw.click()
    page.keyboard.press("Escape")
    drag(page, "second", other, (0.1, 0.1), (0.4, 0.4))
    draw.press("Enter")
    expect(about).to_contain_text("radiologist proposes mass present with 2 outlines")
    assert Proposal.objects.get().image == other
