from playwright.sync_api import expect

from retrieval.evaluation.models import Run
from retrieval.jobs.runner import run_now
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.browser import log_in


def test_from_a_report_to_a_cell_to_an_image_to_its_neighbours(live_server, page, empty, admin):
    for region, seed in ((region, seed) for region in ("chest", "skull") for seed in range(6)):
        label = "skull" if seed == 0 else region
        add_file(empty, phantom_file(region, seed)[0], [label], f"{region}-{seed}.png")
    prepared(empty)
    log_in(page, live_server.url, admin)

    page.goto(f"{live_server.url}/evaluation/")
    page.get_by_role("button", name="Evaluate").click()
    expect(page.get_by_role("progressbar")).to_be_visible(timeout=60_000)
    run_now(Run.objects.get().job)
    page.locator(".heat-map a.wrong rect").last.click(force=True, timeout=120_000)
    expect(page.locator("h2")).to_contain_text("labelled skull and taken for chest")
    expect(page.locator(".neighbours img")).to_have_count(6)
    page.get_by_role("button", name="Relabel as predicted").click()
    expect(page.locator(".correction")).to_contain_text("Corrected to chest")

    page.locator(".subject a").click()
    expect(page.locator("main")).to_contain_text("chest-0.png")
    page.get_by_role("button", name="Find similar images").click()
    expect(page.locator("#neighbours > li").first).to_contain_text("chest", timeout=120_000)
