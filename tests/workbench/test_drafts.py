"""What is on the builder's screen is what is kept, saved and exported."""

import pytest
from playwright.sync_api import expect

from features.engine.xml_import import read_document
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import find
from retrieval.pipeline.models import Experiment, Network
from tests.browser import log_in
from tests.server import PASSWORD
from tests.workbench.canvas import Canvas
from tests.workbench.helpers import ICON, save

URL = "/api/v1/experiments/mine/"


@pytest.fixture
def mine(developer):
    return save("mine", ICON | {"feature": {"method": "stretch", "picture": "icon"}}, developer)


def select(page, node):
    Canvas(page).node(node).focus()


def forget_refusals(page):
    page.problems[:] = [each for each in page.problems if "status of 40" not in each]


def test_a_draft_outlasts_the_login_and_is_exported_as_shown(page, live_server, developer, mine):
    Collection.objects.bulk_create([Collection(name="one"), Collection(name="two")])
    page.on("dialog", lambda dialog: dialog.accept())
    log_in(page, live_server.url, developer)
    page.goto(f"{live_server.url}/networks/experiments/mine/")
    select(page, "distance")
    page.locator("[name=method]").select_option("cosine")
    page.get_by_label("Preview on").select_option("two")
    page.wait_for_url("**collection=two")
    expect(page.locator("[name=method]")).to_have_value("cosine")

    select(page, "icon")
    page.get_by_label("size").fill("99999")
    page.get_by_role("button", name="Export XML").click()
    expect(page.locator("#message")).to_contain_text("size")
    page.get_by_role("button", name="Save version").click()
    page.keyboard.press("Enter")
    expect(page.locator("#saving")).to_be_hidden()
    assert Network.objects.count() == 1
    page.get_by_label("size").first.fill("16")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export XML").click()
    nodes = read_document(download.value.path().read_bytes(), 64).network.nodes
    assert (nodes["distance"]["method"], int(nodes["icon"]["size"])) == ("cosine", 16)

    page.context.clear_cookies()
    page.reload()
    page.fill("[name=username]", developer.username)
    page.fill("[name=password]", PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Evaluate").click()
    expect(page.locator("#saving")).to_contain_text("Save your changes first")
    with page.expect_navigation():
        page.get_by_role("button", name="Replace the experiment").click()
    assert find("mine").network.nodes["distance"]["method"] == "cosine"
    assert page.url.endswith("/evaluation/?experiment=mine&collection=two")
    page.goto(f"{live_server.url}/networks/experiments/mine/")
    expect(page.locator("#verdict")).to_contain_text("Ready to run")
    expect(page.locator("#unsaved")).to_be_hidden()
    forget_refusals(page)


def test_a_stale_builder_asks_and_so_does_deleting(page, live_server, developer, mine):
    log_in(page, live_server.url, developer)
    page.goto(f"{live_server.url}/networks/experiments/mine/")
    Experiment.objects.update(settings={"icon.size": 8})
    select(page, "distance")
    page.locator("[name=method]").select_option("cosine")
    page.get_by_role("button", name="Save as experiment").click()
    question = page.get_by_role("alertdialog")
    page.get_by_role("button", name="Replace the experiment").click()
    expect(question).to_contain_text("The value bound to icon.size is now “8”")
    question.get_by_role("button", name="Cancel").click()
    assert (Network.objects.count(), Experiment.objects.get().settings) == (1, {"icon.size": 8})
    page.get_by_role("button", name="Replace the experiment").click()
    with page.expect_navigation():
        question.get_by_role("button", name="Overwrite").click()

    page.get_by_role("button", name="Copy").click()
    page.keyboard.press("Enter")
    page.wait_for_url("**/experiments/mine-copy/")
    assert find("mine-copy").network.nodes["distance"]["method"] == "cosine"
    page.locator(".manage summary").click()
    page.get_by_role("button", name="Delete the experiment").click()
    expect(question).to_contain_text("Delete the experiment mine-copy?")
    assert Experiment.objects.count() == 2
    question.get_by_role("button", name="Delete the experiment").click()
    expect(page.locator(".notice.success")).to_contain_text("Deleted the experiment mine-copy")
    forget_refusals(page)


def test_only_the_version_that_was_seen_is_replaced_published_or_deleted(
    api, as_user, developer, admin, mine
):
    client, body = api(developer), {"definition": find("euclidean").network.as_dict()}
    seen = client.get(URL).json()["seen"]
    assert client.put(URL, body | {"seen": ""}, "json").status_code == 409
    assert client.put(URL, body | {"settings": {"size": -1}}, "json").status_code == 400
    assert client.put(URL, body | {"network": mine.network_id}, "json").status_code == 400
    assert Network.objects.count() == 1
    now = client.put(URL, body | {"seen": seen}, "json").json()["seen"]

    for action, given in ("publish", {"published": "true"}), ("delete", {}):
        page = as_user(admin).post(f"/networks/experiments/mine/{action}/", given | {"seen": seen})
        assert (page.status_code, page.context["details"]["seen"]) == (409, now)
    assert not Experiment.objects.get().published
    assert client.delete(f"{URL}?seen={seen}").status_code == 409
    assert client.delete(f"{URL}?seen={now}").status_code == 204
