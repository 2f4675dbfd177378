import pytest

from retrieval.accounts.models import AuditEntry
from retrieval.archive.changes import changed_since
from retrieval.archive.findings import Statement, box, set_findings, statements_of
from retrieval.archive.history import last_change
from retrieval.archive.labels import labels_of
from retrieval.archive.models import Edit
from retrieval.review.models import Proposal
from tests.archive_fixtures import add_file, phantom_file

API = "/api/v1"
BOX, OTHER = box(0.1, 0.2, 0.3, 0.4), box(0.5, 0.5, 1, 1)
FRACTURE = Statement("fracture", True, "imported", (BOX,))
NO_CAST = Statement("cast", False)


@pytest.fixture
def image(empty):
    image = add_file(empty, phantom_file("limbs", 0)[0], ["hand"], notes="Of Jane Roe")
    set_findings(empty, {image.pk: [FRACTURE, NO_CAST]})
    return image


def known(image):
    return statements_of([image.pk])[image.pk]


def say(client, image, name, present, seen=None, **more):
    body = {"findings": {image.pk: [{"name": name, "present": present, **more}]}}
    return client.post(f"{API}/findings/", body | ({"seen": seen} if seen else {}), "json")


def press(client, image, **fields):
    return client.post(f"/archive/{image.pk}/findings/", fields)


def test_a_change_touches_only_the_finding_that_it_names(image, admin, api, empty):
    client, revision = api(admin), empty.revision
    assert say(client, image, " Bone  Cyst", True, outlines=[OTHER]).status_code == 200
    cyst = Statement("bone cyst", True, "confirmed", (OTHER,))
    assert known(image) == [cyst, NO_CAST, FRACTURE]
    assert changed_since(empty, revision) == [image.pk]
    say(client, image, "fracture", True)
    say(client, image, "cast", None)
    assert known(image) == [cyst, FRACTURE._replace(source="confirmed")]
    say(client, image, "fracture", False)
    assert known(image) == [cyst, Statement("fracture", False, "confirmed")]


def test_confirming_a_prediction_does_not_confirm_its_outline(image, admin, api, empty):
    set_findings(empty, {image.pk: [FRACTURE._replace(source="predicted")]})
    say(api(admin), image, "fracture", True)
    assert known(image) == [Statement("fracture", True, "confirmed")]


def test_an_undo_restores_one_finding_and_spares_later_changes(image, admin, api):
    client = api(admin)
    first, second = (say(client, image, name, False).json() for name in ("fracture", "cast"))
    say(client, image, "cast", True)
    undoing = client.post(f"{API}/changes/{first['change']}/undo/").json()
    assert (undoing["subject"], undoing["author"]) == ("findings", "admin")
    assert known(image) == [Statement("cast", True, "confirmed"), FRACTURE]
    for change in first, second:
        assert client.post(f"{API}/changes/{change['change']}/undo/").status_code == 400
    assert not Edit.objects.get(pk=second["change"]).undone
    assert client.get(f"{API}/label-changes/").json()["results"] == []


def test_proposals_add_up_and_wait_for_an_admin(image, radiologist, admin, api, as_user):
    proposer = as_user(radiologist)
    press(proposer, image, name="fracture", box="0.5,0.5,1,1")
    stale = Proposal.objects.get().pk
    press(proposer, image, name="fracture", state="present")
    assert say(api(radiologist), image, "cast", True).status_code == 202
    press(proposer, image, notes="<b>Healed</b>")
    api(radiologist).post(f"{API}/labels/", {"labels": {image.pk: ["wrist"]}}, "json")
    assert known(image) == [NO_CAST, FRACTURE]
    listed = {
        each["subject"]: each for each in api(admin).get(f"{API}/proposals/").json()["results"]
    }
    assert listed["findings"]["findings"][1] == {"name": "cast", "present": True, "outlines": None}
    assert (listed["notes"]["notes"], listed["labels"]["labels"]) == ("<b>Healed</b>", ["wrist"])
    assert api(admin).get(f"{API}/proposals/?subject=labels").json()["results"] == [
        listed["labels"]
    ]
    assert press(proposer, image, accept=listed["notes"]["id"]).status_code == 403

    assert "changed, withdrawn or settled" in press(as_user(admin), image, accept=stale).text
    page = as_user(admin).get("/review/proposals/").text
    assert "fracture present with 2 outlines; cast present" in page
    assert "&lt;b&gt;Healed" in page
    as_user(admin).post("/review/proposals/", {"accept": [each["id"] for each in listed.values()]})
    assert known(image) == [
        Statement("cast", True, "confirmed"),
        Statement("fracture", True, "confirmed", (BOX, OTHER)),
    ]
    image.refresh_from_db()
    assert (image.notes, Proposal.objects.count()) == ("<b>Healed</b>", 0)
    page = as_user(admin).get("/review/changes/").text
    assert "cast absent (imported); fracture present with 1 outline (imported) →" in page


def test_a_decision_drops_only_what_it_settles(image, radiologist, developer, admin, api, as_user):
    for name in "cast", "fracture", "plate":
        say(api(radiologist), image, name, True)
    say(api(developer), image, "plate", False)
    say(api(admin), image, "cast", None)
    as_user(admin).post(f"/archive/{image.pk}/labels/", {"image": image.pk})
    accepted = list(Proposal.objects.values_list("pk", flat=True))
    as_user(admin).post("/review/proposals/", {"accept": accepted})
    assert [each[:3] for each in known(image)] == [
        ("fracture", True, "confirmed"),
        ("plate", False, "confirmed"),
    ]


def test_a_proposed_finding_leaves_its_image_in_the_queue(unlabelled, radiologist, api):
    client, body = api(radiologist), {min(unlabelled): [{"name": "cast", "present": True}]}
    assert client.post(f"{API}/findings/", {"findings": body}, "json").status_code == 202
    assert client.get(f"{API}/review/").json()["count"] == len(unlabelled)


def test_a_stale_tab_overwrites_nothing(image, admin, api, as_user):
    client, tab = api(admin), as_user(admin)
    seen = client.get(f"{API}/images/{image.pk}/").json()["seen"]
    say(client, image, "fracture", True, outlines=[OTHER])
    client.post(f"{API}/notes/", {"notes": {image.pk: "Newer"}}, "json")
    client.post(f"{API}/labels/", {"labels": {image.pk: ["wrist"]}}, "json")
    writes = AuditEntry.objects.exclude(action="browse")
    logged, last = writes.count(), last_change()

    assert say(client, image, "Fracture", False, seen).status_code == 409
    assert "nothing was saved" in press(tab, image, name="fracture", state="absent", seen=seen).text
    page = press(tab, image, notes="Typed at length", seen=seen).text
    assert all(part in page for part in ("nothing was saved", ">Newer<", "Typed at length</text"))
    labels = {"image": image.pk, f"labels-{image.pk}": "foot", "seen": seen}
    assert "nothing was saved" in tab.post("/review/", labels, follow=True).text
    assert (last_change(), writes.count()) == (last, logged)
    assert labels_of([image.pk])[image.pk][0].text == "wrist"
    assert say(client, image, "cast", True, seen).status_code == 200


def test_former_notes_are_for_admins_and_stay_out_of_the_audit_log(
    image, admin, radiologist, as_user
):
    client = as_user(admin)
    assert "Jane Roe" in press(client, image, notes="One\r\nTwo ").text
    image.refresh_from_db()
    assert image.notes == "One\nTwo"
    assert "Roe" not in as_user(radiologist).get(f"/archive/{image.pk}/findings/").text
    assert "Roe" not in as_user(radiologist).get(f"/archive/{image.pk}/labels/").text
    press(client, image, undo=(change := last_change()))
    image.refresh_from_db()
    assert image.notes == "Of Jane Roe"
    assert list(AuditEntry.objects.order_by("pk").values_list("action", "details"))[-2:] == [
        ("edit notes", {"images": [image.pk]}),
        ("edit notes", {"undo": change}),
    ]


@pytest.mark.parametrize(
    "verdicts",
    [
        [],
        [{"name": "x"}],
        [{"name": " ", "present": True}],
        [{"name": "x" * 201, "present": True}],
        [{"name": "a|b", "present": True}],
        [{"name": "No Finding", "present": True}],
        [{"name": "x", "present": True}, {"name": "X", "present": False}],
        [{"name": "x", "present": False, "outlines": [BOX]}],
        [{"name": "x", "present": True, "outlines": [BOX[:2]]}],
        [{"name": "x", "present": True, "outlines": [box(10, 20, 30, 40)]}],
        [{"name": "x", "present": True, "outlines": [box(0, 0, "nan", 1)]}],
        [{"name": "x", "present": True, "outlines": [box(0.5, 0, 0.5, 1)]}],
        [{"name": "x", "present": True, "outlines": [[[0], [1], [0]]]}],
        [{"name": "x", "present": True, "outlines": [[0.1, 0.2, 0.3, 0.4]]}],
        ["fracture"],
    ],
)
def test_bad_findings_change_nothing(image, admin, api, verdicts):
    answer = api(admin).post(f"{API}/findings/", {"findings": {image.pk: verdicts}}, "json")
    assert (answer.status_code, known(image)) == (400, [NO_CAST, FRACTURE])


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "x"},
        {"name": "x", "box": "1,2"},
        {"name": "x", "box": "0,0,inf,1"},
        {"name": "fracture", "remove": "0,0 1,1 0,1"},
        {"notes": "a\0b"},
    ],
)
def test_a_bad_form_is_told_and_changes_nothing(image, admin, as_user, fields):
    last = last_change()
    assert ('role="alert"' in press(as_user(admin), image, **fields).text, last) == (
        True,
        last_change(),
    )


def test_an_outsider_neither_reads_nor_proposes(image, empty, radiologist, api, as_user):
    empty.open = False
    empty.save()
    client = as_user(radiologist)
    assert client.get(f"/archive/{image.pk}/findings/").status_code == 404
    assert press(client, image, notes="x").status_code == 404
    assert say(api(radiologist), image, "cast", True).status_code == 400
    assert not Proposal.objects.exists()
