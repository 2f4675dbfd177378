import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from features.experiments import experiments
from retrieval.evaluation.models import Run
from retrieval.jobs.runner import run_now
from tests.archive_fixtures import fill, prepared
from tests.browser import log_in
from tests.workbench.canvas import Canvas, centre
from tests.workbench.helpers import irma

SLOW = 60_000


@pytest.fixture
def canvas(page, live_server, developer):
    log_in(page, live_server.url, developer)
    return Canvas(page)


def test_figure_2_is_built_evaluated_and_queried(page, live_server, canvas, empty):
    fill(empty)
    page.goto(f"{live_server.url}/networks/new/")
    canvas.add("scale", 0.5, 0.25)
    page.get_by_label("size").fill("256")
    canvas.add("tamura", 0.5, 0.42)
    canvas.add("collect", 0.7, 0.56)
    canvas.add("jensen_shannon", 0.5, 0.72)
    canvas.connect("ROOT", "scale", "picture")
    canvas.connect("scale", "tamura", "picture")
    canvas.connect("tamura", "collect", "feature")
    canvas.connect("collect", "jensen_shannon", "references")
    canvas.connect("jensen_shannon", "sink:distances", "input")

    canvas.connect("scale", "jensen_shannon", "query")
    expect(page.locator("#message")).to_contain_text("takes histogram, but scale gives picture")
    canvas.expect_wires(5)
    expect(page.locator(".faulty")).to_have_attribute("model-id", "jensen_shannon")

    canvas.connect("tamura", "jensen_shannon", "query")
    canvas.expect_ready()
    page.mouse.click(*centre(canvas.node("jensen_shannon")))
    expect(page.locator("#preview .neighbours img")).to_have_count(6, timeout=SLOW)
    canvas.save_experiment("figure-2")

    page.get_by_role("link", name="Evaluate").click()
    page.get_by_role("button", name="Evaluate").click()
    page.wait_for_url(re.compile(r"/evaluation/\d+/"))
    run_now(Run.objects.get().job)
    expect(page.locator(".job")).to_have_count(0, timeout=SLOW)  # The page reloads by itself.
    drawn = Run.objects.get().figures
    assert drawn["samples"] == 24
    built_in = irma("evaluate", "--experiment", "tamura")
    for measure in ("error_rate", "mean_rank", "calibration_error"):
        assert drawn[measure] == built_in[measure]

    prepared(empty, "figure-2")
    page.goto(f"{live_server.url}/networks/experiments/figure-2/")
    page.get_by_role("link", name="Query").click()
    expect(page.locator("#applied")).to_contain_text("figure-2")
    expect(page.locator("main .cards img").nth(20)).to_be_visible(timeout=SLOW)

    page.get_by_label("Show as").select_option(label="tamura(scale(ROOT, 256x256))")
    expect(page.locator("#example[data-feature]")).to_be_visible(timeout=SLOW)
    expect(page.locator("#neighbours img[data-feature]")).to_have_count(23)
    neighbour = page.locator("#neighbours li").first.get_attribute("data-image")
    page.locator("#neighbours img").first.click()
    expect(page.locator("h1")).to_have_text("tamura(scale(ROOT, 256x256))", timeout=SLOW)
    for name in ("scale(ROOT, 256x256)", "ROOT"):
        page.locator("#inputs a").click()
        expect(page.locator("h1")).to_have_text(name)
    page.get_by_role("link", name=f"image {neighbour}", exact=True).click()
    page.wait_for_url(f"**/archive/{neighbour}/")


def test_keyboard_alone_builds_and_undoes(page, live_server, canvas):
    def add(method, *sources):
        page.keyboard.type(f"/{method}\n\n")
        for source in sources:
            page.keyboard.type(source)
            page.keyboard.press("Tab")
        page.keyboard.press("Escape")

    page.goto(f"{live_server.url}/networks/new/")
    expect(canvas.node("ROOT")).to_be_visible()
    add("scale", "ROOT")
    add("collect", "scale")
    add("cosine", "scale", "collect")
    page.keyboard.press("Tab")
    page.keyboard.type("\ncosine")
    canvas.expect_ready()
    page.keyboard.press("Escape")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Delete")
    canvas.expect_wires(2)
    page.keyboard.press("Control+z")
    canvas.expect_wires(5)
    page.keyboard.press("Control+Shift+z")
    expect(canvas.node("cosine")).to_have_count(0)
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+s")
    page.keyboard.type("typed\n")
    expect(page.locator(".tools summary")).to_have_text("Version 1")
    canvas.expect_wires(5)


def test_cycle_is_refused_and_the_server_blames_a_node(page, live_server, canvas):
    page.goto(f"{live_server.url}/networks/experiments/icons/")
    canvas.connect("stretched", "icon", "picture")
    expect(page.locator("#message")).to_contain_text("cycle")
    canvas.connect("ROOT", "aspects", "feature")
    expect(page.locator(".faulty")).to_have_attribute("model-id", "aspects")
    expect(page.locator("#verdict")).to_contain_text("scale it first")

    page.mouse.click(*centre(canvas.node("aspects")))
    page.get_by_label("node name").fill("shapes")
    page.mouse.click(*centre(canvas.node("icon")))
    expect(page.locator(".faulty")).to_have_attribute("model-id", "shapes")
    expect(page.locator(".selected")).to_have_attribute("model-id", "icon")


def test_largest_built_in_experiment_opens_without_overlaps(page, live_server, canvas):
    name, network = max(experiments().items(), key=lambda item: len(item[1].nodes))
    page.goto(f"{live_server.url}/networks/experiments/{name}/")
    canvas.expect_ready()
    boxes = page.locator(".body").evaluate_all("b => b.map(e => e.getBoundingClientRect())")
    assert len(boxes) > len(network.nodes)
    sides = ("right", "left"), ("bottom", "top")
    for a, b in combinations(boxes, 2):
        assert any(a[end] < b[start] or b[end] < a[start] for end, start in sides)
