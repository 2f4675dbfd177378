import pytest
from playwright.sync_api import expect

from tests.ingest.archives import folder_of, png, zipped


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

    page.get_by_role("button", name="Undo import").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Undo import").click()
    expect(page.locator(".notice.success")).to_contain_text("2 images removed", timeout=60_000)


@pytest.mark.parametrize("preview_returns", [False, True])
def test_start_takes_the_value_that_was_just_typed(server, page, tmp_path, preview_returns):
    files = {"1.png": png(1), "labels.csv": "image,label,patient\n1,hand,P1\n"}
    server.set_up_admin(page)
    page.goto(f"{server.url}/imports/")
    page.set_input_files("[name=archive]", zipped(tmp_path / "scans.zip", files))
    page.get_by_label("Everyone who logs in").check()
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Patient ids' issuer").press_sequentially("Ward 3", timeout=60_000)
    if not preview_returns:
        page.route("**/options/", lambda route: route.fulfill(status=204))
    page.evaluate("document.querySelector('#matching').classList.add('old')")

    # Pressing the button leaves the field, which asks for a new preview before the click ends.
    page.get_by_role("button", name="Start import").hover()
    page.mouse.down()
    if preview_returns:
        expect(page.locator("#matching.old")).to_have_count(0, timeout=60_000)
    page.mouse.up()
    expect(page.locator("#preview")).to_have_count(0, timeout=60_000)
    stored = "print(list(Import.objects.values_list('stage', 'chosen__issuer')))"
    printed = server.irma("shell", "-c", stored).stdout
    assert "[('started', 'Ward 3')]" in printed or "[('done', 'Ward 3')]" in printed


def test_a_role_is_corrected_above_its_column_and_shows_at_once(server, page, tmp_path):
    table = "image,leg,fractured,seen\n1,1,1,cast\n2,1,0,\n"
    files = {"a/1.png": png(1), "b/2.png": png(2), "t.csv": table}
    server.set_up_admin(page)
    page.goto(f"{server.url}/imports/")
    page.set_input_files("#picked-folder", folder_of(tmp_path / "scans", files))
    page.get_by_label("Everyone who logs in").check()
    page.get_by_role("button", name="Preview").click()
    found = page.locator("#found tbody td:first-child")
    expect(found).to_have_text(["fractured"], timeout=60_000)
    page.get_by_label("Role of seen").select_option("finding")
    expect(found).to_have_text(["cast", "fractured"], timeout=60_000)
    page.get_by_label("Role of b", exact=True).or_(
        page.get_by_label("Role of a", exact=True)
    ).select_option("patient")
    expect(page.locator(".counts")).to_contain_text("2 patients", timeout=60_000)
    page.get_by_role("checkbox", name="t.csv").uncheck()
    expect(found).to_have_count(0, timeout=60_000)
    page.get_by_role("checkbox", name="t.csv").check()
    expect(found).to_have_text(["fractured"], timeout=60_000)
