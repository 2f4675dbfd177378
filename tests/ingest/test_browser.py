from playwright.sync_api import expect

from tests.ingest.archives import folder_of, png


def test_a_picked_folder_is_previewed_imported_and_undone(server, page, tmp_path):
    long_path = f"Schädel/{'x' * 120}.png"
    files = {long_path: png(1), "hand/a.png": png(2), "hand/cut.png": png(3)[:99]}
    server.set_up_admin(page)
    page.goto(f"{server.url}/imports/")
    page.set_input_files("#picked-folder", folder_of(tmp_path / "scans", files))
    page.get_by_role("button", name="Preview").click()
    access = page.get_by_label("Everyone who logs in")
    expect(access).to_be_focused()  # Asked for before anything is uploaded.
    access.check()
    page.fill("[name=name]", "no/name")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#import-errors .error")).to_be_visible(timeout=60_000)
    page.problems.clear()  # The refusal's status.

    page.fill("[name=name]", "default")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator(".categories td:first-child")).to_have_text(
        ["hand", "Schädel"], timeout=60_000
    )
    page.get_by_role("button", name="Start import").click()
    expect(page.locator(".counts li")).to_have_text(["2 imported", "1 failed"], timeout=300_000)

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Undo import").click()
    expect(page.locator(".notice.success")).to_contain_text("2 images removed", timeout=60_000)
