import re

import pytest
from django.contrib.auth.models import Group

from retrieval.accounts.models import AuditEntry
from retrieval.archive.findings import Statement, set_notes, statements_of
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection, Edit, Image
from retrieval.review.models import Proposal
from retrieval.search.models import TeachingSet
from tests.archive_fixtures import fill
from tests.cases.conftest import add_case, found

FIND = "/api/v1/find/"


def act(client, where="", path="", **form):
    return client.post(f"/archive/selection/{path}?{where}", form, follow=True)


def fingerprint(client, **given):
    return client.get(FIND, given).json()["fingerprint"]


def test_the_api_gives_hits_meanings_and_counts(cases, api, radiologist):
    answer = api(radiologist).get(FIND, {"match": "fractured", "category": "arm"}).json()
    assert [image["id"] for image in answer["results"]] == [cases["a"], cases["c"]]
    assert answer["understood"][0]["meanings"] == ["finding: fracture", "in the notes"]
    dates = next(facet["counts"] for facet in answer["facets"] if facet["option"] == "date")
    assert [(each["value"], each["images"]) for each in dates] == [("2020", 1), ("2019", 1)]
    assert api(radiologist).get(FIND, {"date": "soon"}).status_code == 400


def test_what_is_closed_or_held_changes_no_outsiders_answer(cases, empty, as_user, radiologist):
    def answers():
        asked = [{"match": words} for words in ("", "secret", "secre", "fracture", "no tumor", "8")]
        pages = [client.get("/archive/", given).text for given in asked]
        return [client.get(FIND, given).json() for given in asked], [
            re.sub(r'"\w{64}"', "", page) for page in pages
        ]

    client = as_user(radiologist)
    before, closed = answers(), Collection.objects.create(name="closed", open=False)
    findings = [Statement("secret", True), Statement("fracture", True), Statement("tumor", False)]
    facts = {"sex": "O", "laterality": "B", "study_date": "1999-01-01", "view": "AP"}
    for home, held in (closed, False), (empty, True):
        add_case(home, "x", "secret", findings, "secret fracture", facts, held=held, split="secret")
    assert answers() == before
    assert client.get(FIND, {"collection": "closed"}).status_code == 404
    assert act(client, "collection=closed", all="x", action="collect").status_code == 404
    closed.groups.add(ward := Group.objects.create(name="ward"))
    radiologist.groups.add(ward)
    assert client.get(FIND, {"collection": "closed", "match": "secret"}).json()["count"] == 1


def test_only_admins_search_the_names_of_files(cases, api, admin, developer, radiologist):
    clients = api(admin), api(developer), api(admin, radiologist.role), api(admin)
    assert [c.get(FIND, {"match": "c_1.png"}).json()["count"] for c in clients] == [1, 0, 0, 1]


def test_words_stay_text_on_the_page(cases, empty, as_user, admin):
    set_labels(empty, {cases["a"]: [Given("<i>x")]})
    assert "<i>" not in as_user(admin).get("/archive/", {"match": "<i>x", "split": "<i>"}).text
    assert "<i>" not in act(as_user(admin), ticked=cases["b"], action="label", label="<i>").text


def test_all_hits_are_labelled_in_batches_with_one_undo(cases, as_user, admin, monkeypatch):
    monkeypatch.setattr("retrieval.cases.selections.MOST_IMAGES", 2)
    client = as_user(admin)
    shown = fingerprint(client, category="arm")
    page = act(client, "category=arm", all=shown, action="label", label="limb")
    assert (page.status_code, found("limb"), Edit.objects.count()) == (200, "abc", 2)
    changes = re.search(r'name="changes" value="([\d ]+)"', page.text)[1]
    act(client, path="undo/", changes=changes)
    assert (found("limb"), found("hand"), found(source="confirmed")) == ("", "ab", "")
    assert "undone already" in act(client, path="undo/", changes=changes).text


def test_a_refusal_in_a_later_batch_leaves_nothing_done(cases, empty, as_user, admin, monkeypatch):
    monkeypatch.setattr("retrieval.cases.selections.MOST_IMAGES", 2)
    client = as_user(admin)
    set_labels(empty, {cases["e"]: [Given("lung")]})
    page = act(client, all=fingerprint(client), seen=0, action="label", label="limb")
    assert ("changed since you saw" in page.text, found("limb")) == (True, "")


def test_hits_that_have_changed_are_left_alone(cases, empty, api, admin):
    given = {"match": "cast", "all": fingerprint(api(admin), match="cast")}
    set_notes(empty, {cases["a"]: "cast", cases["c"]: ""})
    assert api(admin).post("/api/v1/selection/delete/", given, "json").status_code == 409
    assert api(admin).post("/api/v1/selection/delete/", {}, "json").status_code == 400
    assert Image.objects.count() == len(cases)


def test_a_stale_tab_deletes_nothing_that_was_edited_since(cases, empty, api, as_user, admin):
    seen, ids = as_user(admin).get("/archive/").context["seen"], [cases["e"], cases["f"]]
    set_labels(empty, {cases["f"]: [Given("wrist")]}, admin)
    assert "changed since you saw" in act(as_user(admin), "", "delete/", ticked=ids, seen=seen).text
    given = {"images": ids, "seen": seen}
    assert api(admin).post("/api/v1/selection/delete/", given, "json").status_code == 409
    assert Image.objects.count() == len(cases)


def test_the_archive_leads_developers_to_their_exports(cases, as_user, developer, radiologist):
    pages = (as_user(user).get("/archive/").text for user in (developer, radiologist))
    assert ['href="/cohorts/"' in page for page in pages] == [True, False]


def test_a_finding_is_marked_by_admins_and_proposed_by_others(cases, api, admin, radiologist):
    url, ids = "/api/v1/selection/findings/", [cases["a"], cases["f"]]
    given = {"images": ids, "name": "Cast", "present": False}
    assert api(radiologist).post(url, given, "json").json()["proposals"] == 2
    assert (Proposal.objects.count(), found(absent="cast")) == (2, "")
    (change,) = api(admin).post(url, given, "json").json()["changes"]
    assert (found(absent="cast"), len(statements_of(ids)[ids[0]])) == ("af", 2)
    api(admin).post(f"/api/v1/changes/{change}/undo/")
    assert found(absent="cast") == ""


@pytest.mark.parametrize(
    "form", [{"action": "label", "label": " | "}, {"action": "present"}, {"action": "collect"}, {}]
)
def test_a_blank_box_changes_nothing(form, cases, as_user, admin):
    assert "notice error" in act(as_user(admin), ticked=cases["a"], **form).text.split("hidden>")[1]
    assert (Edit.objects.count(), TeachingSet.objects.count()) == (0, 0)


def test_collecting_adds_to_a_set_only_what_the_user_sees(cases, empty, as_user, radiologist):
    client, held = as_user(radiologist), add_case(empty, "x", held=True)
    act(client, ticked=[cases["f"]], action="collect", name="rounds")
    act(client, ticked=[held], action="collect", name="rounds")
    act(
        client, "match=hand", all=fingerprint(client, match="hand"), action="collect", name="rounds"
    )
    assert {image.path[0] for image in TeachingSet.objects.get().images.all()} == set("abf")


def test_deleting_all_hits_is_audited_and_returns_to_the_archive(empty, as_user, admin):
    images, client = fill(empty, range(2), ["chest", "skull"]), as_user(admin)
    page = act(client, "category=chest", "delete/", all=fingerprint(client, category="chest"))
    assert (page.status_code, list(Image.objects.order_by("pk"))) == (200, images[2:])
    entry = AuditEntry.objects.get(action="delete images")
    assert entry.details["images"] == [image.pk for image in images[:2]]


def test_words_narrow_a_search_by_example(collection, api, radiologist):
    example, other = collection.images.filter(path__startswith="skull")[:2]
    set_notes(collection, {other.pk: "Two fractures"})
    url = "/api/v1/queries/?match=fractured+skull"
    answer = api(radiologist).post(url, {"image_id": example.pk}).json()
    assert [each["id"] for each in answer["neighbours"]] == [other.pk]
