from playwright.sync_api import expect

from tests.archive_fixtures import phantom_file


def test_from_a_report_to_a_cell_to_an_image_to_its_neighbours(server, page, tmp_path):
    for region, seed in ((region, seed) for region in ("chest", "skull") for seed in range(6)):
        folder = tmp_path / "scans" / ("skull" if seed == 0 else region)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{region}-{seed}.png").write_bytes(phantom_file(region, seed)[0])
    assert server.irma("import_archive", tmp_path / "scans", "--folder-labels").returncode == 0
    server.set_up_admin(page)

    page.get_by_role("link", name="Evaluation").click()
    page.get_by_role("button", name="Evaluate").click()
    page.locator(".heat-map a.wrong rect").last.click(force=True, timeout=120_000)
    expect(page.locator("h2")).to_contain_text("labelled skull and taken for chest")
    expect(page.locator(".neighbours img")).to_have_count(6)
    page.get_by_role("button", name="Relabel as predicted").click()
    expect(page.locator(".correction")).to_contain_text("Corrected to chest")

    page.locator(".subject a").click()
    expect(page.locator("main")).to_contain_text("chest-0.png")
    page.get_by_role("button", name="Find similar images").click()
    expect(page.locator("#neighbours > li").first).to_contain_text("chest", timeout=120_000)
