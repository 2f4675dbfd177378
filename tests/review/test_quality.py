"""The quality list. Where a test needs a suspicion of some kind, the checks are told to find it."""

import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from django.core.management import call_command
from django.urls import reverse
from PIL import Image as Picture
from playwright.sync_api import expect

from features.encoder.registry import DEFAULT
from features.imaging.depth import read_deep
from features.imaging.lossless import read_as_png
from features.imaging.pictures import png
from features.phantoms import phantom
from features.quality import films as found
from retrieval.accounts.models import AuditEntry
from retrieval.archive import files
from retrieval.archive.decoding import decode_original, from_original
from retrieval.archive.deletion import erase_images
from retrieval.archive.findings import Statement, box, set_findings, statements_of
from retrieval.archive.history import last_change
from retrieval.archive.identity import pseudonym
from retrieval.archive.labels import labels_of
from retrieval.archive.models import Collection, Edit, Image, Subject
from retrieval.core.versions import Outdated
from retrieval.jobs import runner
from retrieval.jobs.handlers import Cancelled
from retrieval.jobs.models import Job
from retrieval.operations.backup import snapshots
from retrieval.operations.backup.restore import redo_deletions
from retrieval.operations.patients import find_patients
from retrieval.operations.status import status
from retrieval.pipeline import redraw
from retrieval.review import decisions
from retrieval.review.models import QualityCheck, Suspicion
from retrieval.review.quality import checker, checks, suspicions
from retrieval.review.quality.claims import Claims
from retrieval.review.quality.filing import filing_of
from retrieval.search.viewer.masks import set_masks
from tests.archive_fixtures import add_file, fill, phantom_file
from tests.browser import log_in
from tests.ingest.archives import folder_of
from tests.operations.test_identity import film, send
from tests.released import Release

LIST, PAGE = "/api/v1/quality/", "/review/quality/"
LOSSY = {"WindowCenter": 2000, "WindowWidth": 2400}


@pytest.fixture(autouse=True)
def quick_default(monkeypatch):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("icons",))


@pytest.fixture
def boss(api, admin):
    return api(admin)


@pytest.fixture
def films(transactional_db):
    """Two films of the patient P-7 and one of P-8, as a PACS sent them."""
    header = {"BodyPartExamined": "CHEST", "ViewPosition": "AP", "PatientSex": "M"}
    send(film(0, **header), film(4, **header), film(8, "P-8", **header | {"PatientSex": "F"}))
    Collection.objects.update(open=True)
    return list(Image.objects.order_by("pk"))


def suspect(image, kind, **fields):
    entry = Suspicion(image=image, kind=kind, score=1, **fields)
    suspicions.replace(image.collection, [], [entry])
    return entry.pk


def decide(client, entry, action, **given):
    body = {"entry": entry, "action": action} | given
    return client.post(f"{LIST}decisions/", body, format="json")


def undo(client, answer):
    return client.post(f"/api/v1/changes/{answer.json()['change']}/undo/")


def now(image):
    return Image.objects.get(pk=image.pk)


def listed(client, collection):
    return client.get(LIST, {"collection": collection.name}).json()["results"]


def lines(collection):
    call_command(
        "quality", "--collection", collection.name, "--json", stdout=(out := io.StringIO())
    )
    return [json.loads(line) for line in out.getvalue().splitlines()]


def import_files(folder, collection, *contents):
    folder.mkdir()
    source = folder_of(folder, {f"{at}.dcm": data for at, data in enumerate(contents)})
    call_command(
        "import_archive",
        source,
        "--collection",
        collection,
        "--update-labels",
        stdout=io.StringIO(),
    )


def add_copy(collection):
    picture, data = Picture.open(io.BytesIO(phantom_file("chest", 0)[0])), io.BytesIO()
    picture.crop((4, 2, picture.width - 3, picture.height - 5)).resize((70, 70)).save(data, "JPEG")
    return Image.objects.get(path="chest-0.png"), add_file(collection, data.getvalue(), path="copy")


@pytest.mark.parametrize(
    ("label", "part", "view"),
    [
        ("Chest/PA", "chest", "PA"),
        ("AP pelvis", "pelvis", "AP"),
        ("hand, a.p. supine", "hand", "AP"),
        ("lateral malleolus", "lateral malleolus", ""),
        ("1123-211-500-000", "chest", "LATERAL"),
        ("PA", "knee", "PA"),
    ],
)
def test_a_label_claims_a_body_part_and_a_view(label, part, view):
    claims = Claims.of("", {"body_part": "KNEE"}, [label])
    assert (claims.parts, claims.view) == ((part,), view)


def test_an_arrival_is_checked_without_a_new_fit_and_counted(collection, monkeypatch):
    assert lines(collection) == []
    fit = QualityCheck.objects.get().uuid
    monkeypatch.setattr(checker, "NEAREST", 3)
    original, copy = add_copy(collection)
    checks.submit_all()
    job = runner.finish(Job.objects.get(state="queued"))
    assert (job.result, QualityCheck.objects.get().uuid) == ({"checked": 1, "suspicions": 1}, fit)
    [line] = lines(collection)
    expected = {"id": copy.pk, "name": "copy", "kind": "duplicate", "other": original.pk}
    assert line.items() >= expected.items()
    assert status()["collections"][0]["suspicions"] == 1
    checks.submit_all()
    assert not Job.objects.filter(state="queued").exists()


def test_a_whole_check_goes_on_where_it_stopped(collection, monkeypatch):
    seen = []

    def check(fit, films, rows, **_):
        if len(seen) == 1:
            seen.append([])
            raise Cancelled
        seen.append(rows.tolist())
        return [found.Suspicion(rows[0], found.SuspicionKind.MIRRORED, 1, None, None, "")]

    monkeypatch.setattr(checker, "ROUND", 10)
    monkeypatch.setattr("features.quality.checks.check", check)
    job = runner.run_now(checks.submit(collection))
    assert (job.state, Suspicion.objects.count()) == ("cancelled", 1)
    assert runner.finish(runner.resume(job)).result == {"checked": 14, "suspicions": 3}
    assert [row for rows in seen for row in rows] == list(range(24))


def test_a_removed_duplicate_comes_back_and_its_last_copy_stays(collection, boss):
    original, copy = add_copy(collection)
    [line] = lines(collection)
    removal = decide(boss, line["entry"], "remove")
    assert (now(copy).held, listed(boss, collection), lines(collection)) == (True, [], [])
    assert decide(boss, line["entry"], "remove-other").status_code == 409
    answer = boss.post("/api/v1/groups/delete/", {"images": [original.pk]}, format="json")
    assert (answer.status_code, now(original).held) == (409, False)
    assert undo(boss, removal).status_code == 200
    assert [each["id"] for each in listed(boss, collection)] == [copy.pk]
    erase_images(Image.objects.filter(pk=original.pk), None)
    assert (Suspicion.objects.count(), QualityCheck.objects.count()) == (0, 0)
    assert lines(collection) == []


def test_this_is_right_outlasts_a_new_fit_and_an_older_backup(collection, boss, data_folder):
    add_copy(collection)
    entry = lines(collection)[0]["entry"]
    assert decide(boss, entry, "right").status_code == 200
    assert decide(boss, entry, "remove").status_code == 409
    Image.objects.update(vouched={})
    redo_deletions(data_folder / "deletions.log")
    QualityCheck.objects.all().delete()
    Suspicion.objects.all().delete()
    assert (lines(collection), Suspicion.objects.count()) == ([], 1)


def test_only_admins_learn_whose_film_it_may_be(films, api, as_user, radiologist, admin):
    misfiled, own, other = films
    entry = suspect(misfiled, "wrong-patient", other=other, against=own)
    suspect(own, "duplicate", other=other)
    home = misfiled.collection
    for user, told in (admin, other.pk), (radiologist, None):
        assert [each["other"] for each in listed(api(user), home)] == [told, told]
        page = as_user(user).get(PAGE, {"collection": home.name}).text
        assert (f"/{other.pk}/" in page or f"at={other.pk}" in page) == bool(told)
    assert decide(api(radiologist), entry, "right").status_code == 403
    assert as_user(radiologist).post(PAGE, {"entry": entry, "action": "move"}).status_code == 403


@pytest.mark.parametrize(
    ("action", "given", "patient", "sex"),
    [("move", {}, "|P-8", "F"), ("move", {"value": " P-8"}, "|P-8", "F"), ("detach", {}, "", None)],
)
def test_a_moved_film_stays_moved(films, boss, tmp_path, action, given, patient, sex):
    misfiled, own, other = films
    data = files.read_original(misfiled.checksum)
    entry = suspect(misfiled, "wrong-patient", other=other, against=own)
    assert decide(boss, entry, action, **given).status_code == 200
    assert AuditEntry.objects.get(action="correct filing").details["images"] == [misfiled.pk]
    header = {"BodyPartExamined": "CHEST", "ViewPosition": "AP", "PatientSex": "M"}
    send(data, film(0, **header | LOSSY))
    import_files(tmp_path / "again", misfiled.collection.name, data)
    import_files(tmp_path / "elsewhere", "elsewhere", data)
    Image.objects.update(reading=0)
    redraw.read_again(Image.objects.all(), lambda *_: None)
    copies = Image.objects.filter(checksum=misfiled.checksum)
    assert [(c.patient, c.metadata.get("sex")) for c in copies] == [(pseudonym(patient), sex)] * 2

    erased = find_patients(None, "P-7").erase(None)
    assert (erased.images, erased.copies) == ([own.pk], sorted(copy.pk for copy in copies))
    find_patients(None, "P-8").erase(None)
    assert Image.objects.count() == (0 if patient else 2)


def test_a_move_is_undone_unless_that_patient_was_deleted(films, boss):
    misfiled, own, other = films
    entry = suspect(misfiled, "wrong-patient", other=other, against=own)
    assert decide(boss, entry, "move", value="P-7").status_code == 400
    assert decide(boss, entry, "flip").status_code == 400
    assert undo(boss, decide(boss, entry, "move", value="new", issuer="north")).status_code == 200
    assert (now(misfiled).patient, now(misfiled).metadata) == (own.patient, misfiled.metadata)
    move = decide(boss, entry, "move")
    assert decide(boss, entry, "detach").status_code == 409
    find_patients(None, "P-7").erase(None)
    assert "deleted for good" in undo(boss, move).json()["detail"]
    assert now(misfiled).patient == other.patient


def test_undoing_a_move_leaves_a_copy_that_was_right_all_along(films, boss, tmp_path):
    misfiled, own, other = films
    import_files(tmp_path / "before", "elsewhere", film(0, "P-8"))
    move = decide(boss, suspect(misfiled, "wrong-patient", other=other, against=own), "move")
    import_files(tmp_path / "after", "later", film(0))
    copies = Image.objects.filter(digest=misfiled.digest).order_by("pk")
    assert [each.patient for each in copies.all()] == [other.patient] * 3
    assert undo(boss, move).status_code == 200
    assert [each.patient for each in copies.all()] == [own.patient, other.patient, own.patient]


def test_an_entry_is_stale_once_the_likely_patients_film_has_moved(films, boss):
    misfiled, own, other = films
    entry = suspect(misfiled, "wrong-patient", other=other, against=own)
    decide(boss, suspect(other, "wrong-patient"), "move", value="P-9")
    assert decide(boss, entry, "move").status_code == 409


def test_a_flip_takes_masks_and_outlines_along_and_leaves_the_original(films, boss, tmp_path):
    image, home = films[0], films[0].collection
    data = files.read_original(image.checksum)
    set_masks(image, [[0, 0, 0.25, 0.5]])
    set_findings(home, {image.pk: [Statement("nodule", True, outlines=[box(0.1, 0.2, 0.3, 0.4)])]})
    before, deep = decode_original(image).pixels, from_original(image, read_deep).values
    flip = decide(boss, suspect(image, "mirrored"), "flip")
    flipped = now(image)
    assert np.array_equal(decode_original(flipped).pixels, np.fliplr(before))
    assert np.array_equal(from_original(flipped, read_deep).values, np.fliplr(deep))
    exported = [
        np.array(Picture.open(io.BytesIO(from_original(i, read_as_png)))) for i in (image, flipped)
    ]
    assert np.array_equal(exported[1], np.fliplr(exported[0]))
    assert flipped.masks == [[0.75, 0, 1, 0.5]]
    assert statements_of([image.pk])[image.pk][0].outlines[0][0] == (0.9, 0.2)
    assert send(data, film(0, **LOSSY))[1].image == image
    assert files.read_original(image.checksum) == data

    import_files(tmp_path / "elsewhere", "elsewhere", data)
    redraw.read_again(Image.objects.all(), lambda *_: None)
    assert Image.objects.get(collection__name="elsewhere").mirrored
    assert undo(boss, flip).status_code == 200
    assert (now(image).digest, now(image).masks) == (image.digest, image.masks)
    assert not Image.objects.filter(mirrored=True).exists()


def test_the_log_repeats_corrections_after_an_older_backup(films, boss, data_folder):
    image, _, other = films
    row = Image.objects.filter(pk=image.pk)
    backed_up = row.values().get()
    decide(boss, suspect(image, "wrong-patient", other=other), "move")
    decide(boss, suspect(image, "wrong-view", stated="AP", likely="PA"), "set-view")
    decide(boss, suspect(image, "mirrored"), "flip")
    corrected = row.values().get()
    row.update(**backed_up)
    redo_deletions(data_folder / "deletions.log")
    assert row.values().get() == corrected != backed_up


def test_a_view_and_a_body_part_are_corrected_in_labels_and_facts(films, boss, as_user, admin):
    def claimed():
        metadata = now(image).metadata
        [label] = labels_of([image.pk])[image.pk]
        return label.text, metadata["body_part"], metadata["view"]

    image = films[0]
    entry = suspect(image, "wrong-view", stated="AP", likely="PA")
    assert decide(boss, entry, "set-view", value="sideways").status_code == 400
    change = decide(boss, entry, "set-view")
    send(film(0, BodyPartExamined="CHEST", ViewPosition="AP", PatientSex="M", **LOSSY))
    assert claimed() == ("chest/PA", "CHEST", "PA")
    changes = as_user(admin).get("/review/changes/", {"collection": image.collection.name})
    assert "view AP; chest/AP →</span> view PA; chest/PA" in changes.text
    undo(boss, change)
    assert claimed() == ("chest/AP", "CHEST", "AP")
    decide(boss, suspect(image, "wrong-body-part", stated="chest", likely="skull"), "relabel")
    assert claimed() == ("skull", "SKULL", "AP")


@pytest.mark.parametrize(
    ("kind", "action", "likely", "label"),
    [("wrong-view", "set-view", "PA", "chest/PA"), ("wrong-body-part", "relabel", "knee", "knee")],
)
def test_a_corrected_label_outlasts_the_table_that_was_wrong(
    transactional_db, boss, tmp_path, kind, action, likely, label
):
    def imported(listed):
        table = f"image,label\na,{listed}"
        source = folder_of(tmp_path, {"a.png": phantom_file("chest", 0)[0], "labels.csv": table})
        call_command("import_archive", source, "--update-labels", stdout=io.StringIO())
        return [*Image.objects.get().labels.values_list("category__text", flat=True)]

    imported("chest/AP")
    decide(boss, suspect(Image.objects.get(), kind, likely=likely), action)
    assert imported("Chest/ap") == [label]
    assert imported("spine") == ["spine"]


def test_setting_the_view_is_one_change_that_a_stale_page_cannot_overwrite(
    films, boss, as_user, admin
):
    image, seen = films[0], last_change()
    change = decide(boss, suspect(image, "wrong-view", stated="AP", likely="PA"), "set-view")
    assert [edit.pk for edit in Edit.objects.filter(pk__gt=seen)] == [change.json()["change"]]
    browser, page = as_user(admin), reverse("image-labels", args=[image.pk])
    assert "view PA; chest/PA" in browser.get(page).text
    with pytest.raises(Outdated):
        decisions.decide(browser.get(page).wsgi_request, Subject.LABELS, {image.pk: ["a"]}, seen)
    undo(boss, change)
    assert Edit.objects.filter(pk__gt=seen).count() == 2
    assert filing_of(now(image))["overruled"] == {}
    assert labels_of([image.pk])[image.pk][0].text == "chest/AP"


def test_an_upgrade_moves_the_last_report_on_body_parts_into_the_list(
    tmp_path, transactional_db, settings
):
    release = Release("0.1.0", tmp_path / "release")
    settings.IRMA_PATIENT_KEY, file = release.patient_key, release.data / "irma.sqlite3"
    with closing(sqlite3.connect(file)) as database, database:
        [pk] = database.execute("SELECT max(id) FROM archive_image").fetchone()
        header = json.dumps({"body_part": "KNEE"})
        database.execute("UPDATE archive_image SET metadata = ? WHERE id = ?", [header, pk])
        database.execute("DELETE FROM pacs_disagreement")
        report = "pacs_disagreement (image_id, predicted, probability)"
        database.execute(f"INSERT INTO {report} VALUES (?, 'chest', 0.9)", [pk])
    assert snapshots.upgrade(file)
    snapshots.load(file)
    [entry] = suspicions.waiting(Image.objects.get(pk=pk).collection)
    assert (entry.image_id, entry.kind, entry.score) == (pk, "wrong-body-part", 0.9)
    assert (entry.stated, entry.likely) == ("knee", "chest")


def test_a_wrong_header_is_listed_though_the_patients_other_images_share_it(
    empty, boss, monkeypatch
):
    monkeypatch.setattr(checker, "CONFIDENT", 0.6)
    fill(empty, range(10), ["chest", "skull"])

    def add(region, seed, part, patient=""):
        data, facts = phantom_file(region, seed)[0], {"body_part": part}
        return add_file(empty, data, [part.lower()], metadata=facts, patient=pseudonym(patient))

    wrong = [add("chest", seed, "HAND", "|one").pk for seed in range(20, 32, 2)]
    add("skull", 20, "HEAD"), add("skull", 22, "UNKNOWN")
    runner.finish(Job.objects.get(pk=boss.post("/api/v1/pacs/body-parts/").json()["id"]))
    rows = boss.get("/api/v1/pacs/body-parts/").json()["results"]
    assert sorted(row["image"] for row in rows) == wrong
    assert {(row["stated"], row["predicted"]) for row in rows} == {("limbs", "chest")}
    exported = boss.get("/api/v1/pacs/body-parts/csv/").getvalue().decode()
    assert f'{wrong[0]},"HAND","limbs","chest",' in exported


def test_an_archive_image_as_a_query_warns_until_it_is_settled(collection, boss, api, radiologist):
    image = collection.images.first()
    entry = suspect(image, "wrong-view", stated="AP", likely="PA")

    def warnings():
        answer = api(radiologist).post("/api/v1/queries/", {"image_id": image.pk}, format="json")
        return answer.json()["warnings"]

    text = "Its view is given as AP, but it looks like PA."
    assert warnings() == [{"kind": "wrong-view", "text": text}]
    decide(boss, entry, "right")
    assert warnings() == []


def test_an_upload_is_compared_with_its_header_and_its_patient(
    films, as_user, radiologist, monkeypatch, tmp_path, capsys
):
    def check(fit, given, rows, **_):
        asked.append(given)
        kind = found.SuspicionKind.WRONG_PATIENT
        return [found.Suspicion(rows[0], kind, 1, None, 0, "")] if rows is not None else []

    asked, home = [], films[0].collection
    monkeypatch.setattr("features.quality.checks.check", check)
    monkeypatch.setattr("retrieval.review.quality.queries.checks_encoder", lambda home: DEFAULT)
    monkeypatch.setattr("retrieval.review.quality.queries.quality_plan", lambda name: plan)
    plan = checker.checks_plan(home)
    (path := tmp_path / "query.dcm").write_bytes(
        film(12, BodyPartExamined="HAND", ViewPosition="PA")
    )
    call_command("query", path, "--collection", home.name)
    assert "Warning: It does not look like this patient's other films." in capsys.readouterr().out
    assert (list(asked[-1].parts), asked[-1].views[-1]) == (
        [("chest",), ("chest",), ("hand",)],
        "PA",
    )
    assert len(set(asked[-1].patients)) == 1
    browser, given = as_user(radiologist), {"collection": home.name}
    page = browser.post("/", given | {"image": io.BytesIO(path.read_bytes())}, follow=True)
    assert 'data-warning="wrong-patient"' in page.text
    asked.clear()
    plain = io.BytesIO(png(phantom("chest", 12, side=96).pixels))
    page = browser.post("/", given | {"image": plain}, follow=True)
    assert (page.status_code, asked) == (200, [])


def test_correcting_in_a_browser(page, live_server, films, admin):
    misfiled, own, other = films
    home = Collection.objects.get()
    checks.check_now(home)
    suspect(misfiled, "wrong-patient", other=other, against=own)
    log_in(page, live_server.url, admin)
    page.goto(f"{live_server.url}{PAGE}")
    entry = page.locator('[data-kind="wrong-patient"]')
    expect(entry.locator("img")).to_have_count(3)
    entry.get_by_text("Type the patient's id").click()
    entry.get_by_label("Patient's id").fill("P-8")
    page.keyboard.press("Enter")
    expect(entry).to_have_count(0)
    assert now(misfiled).patient == other.patient
    page.locator("#undo").click()
    expect(entry).to_have_count(1)
