import re
from html import unescape

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from features.imaging.pictures import png
from retrieval.accounts.models import AuditEntry
from retrieval.archive.deletion import erase_patients
from retrieval.archive.findings import Statement, box, insert_findings
from retrieval.archive.identity import Patient
from retrieval.archive.images import set_held
from retrieval.archive.models import Collection
from retrieval.pipeline.redraw import set_mirrored
from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import add_file
from tests.search.viewer.films import add_film, body, film_file, shifted

OFFER = "Compare with the previous film"


@pytest.fixture
def client(as_user, radiologist):
    return as_user(radiologist)


@pytest.fixture
def timeline(api, radiologist):
    def get(path="", **given):
        response = api(radiologist).get(f"/api/v1/timeline/{path}", given)
        assert response.status_code == 200, response.content
        return response.json()

    return get


def upload(client, data):
    return client.post("/", {"image": SimpleUploadedFile("q", data)}).url


def listed(answer):
    return {g["category"]: [film["id"] for film in g["films"]] for g in answer["groups"]}


def test_films_are_grouped_and_previous_is_the_latest_earlier_one_of_its_kind(empty, timeline):
    elsewhere = Collection.objects.create(name="ward")
    now = add_film(empty, 0, "20200301", "1400")
    morning = add_film(elsewhere, 1, "20200301", "0900", ["1123-110-500-000"], ViewPosition="")
    old, later = add_film(empty, 2, "20190101"), add_film(empty, 3, "20200301", "1500")
    bedside, undated = add_film(empty, 4, "20200301", "1300", ViewPosition="AP"), add_film(empty, 5)
    add_film(empty, 6, "20200301", "1330", IssuerOfPatientID="OTHER")
    insert_findings(empty, {old.pk: [Statement("nodule", True), Statement("mass", False)]})

    answer = timeline(at=now.pk)
    assert listed(answer) == {
        "chest, PA": [later.pk, now.pk, morning.pk, old.pk, undated.pk],
        "chest, AP": [bedside.pk],
    }
    films = answer["groups"][0]["films"]
    assert [f["order"] for f in films] == ["later", "same study", "earlier", "earlier", "unknown"]
    assert (films[2]["collection"], films[3]["findings"]) == ("ward", ["nodule"])
    assert (answer["previous"], timeline(at=morning.pk)["previous"]) == (morning.pk, old.pk)
    assert timeline(at=bedside.pk)["offered"] is None


def test_film_is_not_called_previous_where_a_date_or_time_is_missing(empty, timeline, client):
    now, same_day = add_film(empty, 0, "20200301", "1400"), add_film(empty, 1, "20200301")
    undated = add_film(empty, 2)
    for image, offered in (now, same_day), (undated, now):
        answer, page = timeline(at=image.pk), client.get(image.get_absolute_url()).text
        assert (answer["previous"], answer["offered"]) == (None, offered.pk)
        assert ("order unknown" in page, OFFER in page) == (True, False)


def test_without_dates_the_film_that_was_imported_just_before_is_offered(empty, timeline, client):
    ids = [add_film(empty, seed).pk for seed in range(4)]
    assert [timeline(at=pk)["offered"] for pk in ids[1:]] == ids[:3]
    assert "Older" not in client.get("/viewer/compare/", {"at": ids[2]}).text


def test_other_side_is_never_offered_nor_either_for_an_unknown_side(empty, timeline):
    def knee(seed, date, side):
        return add_film(empty, seed, date, BodyPartExamined="KNEE", ImageLaterality=side).pk

    left, _ = knee(0, "20180101", "L"), knee(1, "20190101", "R")
    assert timeline(at=knee(2, "20200101", "L"))["previous"] == left
    assert timeline(at=knee(3, "20210101", ""))["offered"] is None


def test_no_copy_and_no_film_of_the_same_study_is_previous(empty, timeline):
    now, old = (
        add_film(empty, 0, "20200301", StudyInstanceUID="1.9"),
        add_film(empty, 1, "20100101"),
    )
    twin = add_film(Collection.objects.create(name="ward"), 0, "20200101")
    add_film(empty, body(0) // 2 + 9, "20200102")
    add_film(empty, np.rot90(body(0)[:, ::-1]), "20200103")
    add_film(empty, body(0)[6:, 3:-5], "20200104")
    add_film(empty, 2, "20200229", StudyInstanceUID="1.9")
    answer = timeline(at=now.pk)
    assert (answer["previous"], answer["groups"][0]["films"][0]["copies"]) == (old.pk, [twin.pk])


def test_tables_ids_hold_only_within_their_collection(empty, timeline):
    homes = empty, empty, Collection.objects.create(name="ward")
    one, two, _ = (
        add_file(home, png(body(seed)), ["chest"], **Patient.from_table("7").fields(home)).pk
        for seed, home in enumerate(homes)
    )
    assert listed(timeline(at=one)) == {"chest": [one, two]}
    nobody, _ = (add_file(empty, png(body(seed)), ["chest"]).pk for seed in (4, 5))
    assert timeline(at=nobody)["offered"] is None


def test_held_and_closed_films_leave_no_trace(empty, timeline, client, api, radiologist):
    now, old = add_film(empty, 0, "20200301"), add_film(empty, 1, "20100101")

    def seen():
        urls = [now.get_absolute_url(), f"/timeline/?at={now.pk}", f"/viewer/compare/?at={now.pk}"]
        pages = [re.sub(r"\w{64}", "CSRF", client.get(url).text) for url in urls]
        return timeline(at=now.pk), pages

    before, closed = seen(), Collection.objects.create(name="closed", open=False)
    set_held(held := add_film(empty, 2, "20200201"), True)
    hidden = held, add_film(closed, 3, "20200202"), add_film(closed, 1, "20100101")
    assert seen() == before
    assert before[0]["previous"] == old.pk
    for image in hidden:
        for given in {"at": image.pk}, {"at": now.pk, "beside": image.pk}:
            assert api(radiologist).get("/api/v1/timeline/pair/", given).status_code == 404
            for url in "/viewer/compare/", "/viewer/compare/about/":
                assert client.get(url, given).status_code == 404


def test_no_panel_draws_outlines_on_a_film_that_was_flipped_since(collection, client, radiologist):
    now, old = add_film(collection, 10, "20200301"), add_film(collection, 11, "20100101")
    nodule = Statement("nodule", True, outlines=[box(0.1, 0.2, 0.3, 0.4)])
    insert_findings(collection, {old.pk: [nodule]})
    chosen = TeachingSet.objects.create(owner=radiologist, name="Nodules")
    chosen.images.add(old)
    result = upload(client, png(body(11)))
    pages = [
        client.get("/viewer/compare/", {"at": now.pk}),
        client.get("/viewer/", {"set": chosen.pk}),
        client.get("/viewer/", {"result": result, "at": old.pk}),
    ]
    pattern = f'data-id="{old.pk}"[^>]*data-about="([^"]+)"'
    panels = [unescape(re.findall(pattern, page.text)[0]) for page in pages]
    assert all("data-points" in client.get(panel).text for panel in panels)
    former = old.version
    set_mirrored(old, True)
    for text in (client.get(panel).text for panel in panels):
        assert ("data-points" in text, f"v={former}" in text) == (False, True)


def test_each_view_is_audited_with_its_images(empty, client, timeline):
    now, old = add_film(empty, 0, "20200301"), add_film(empty, 1, "20100101")
    for url in "/timeline/", "/viewer/compare/", "/viewer/compare/about/":
        client.get(url, {"at": now.pk})
    timeline(at=now.pk), timeline("pair/", at=now.pk)
    entries = AuditEntry.objects.filter(action__in=["view", "browse"], username="radiologist")
    assert [entry.details["image"] for entry in entries] == 5 * [[now.pk, old.pk]]


def test_uploaded_dicom_is_offered_the_film_before_its_own_date(collection, client, timeline):
    old, later = add_film(collection, 10, "20190101"), add_film(collection, 11, "20210101")
    result = upload(client, film_file(body(12), "20200101"))
    page = client.get(result).text
    assert page.index(OFFER) < page.index('id="neighbours"')
    assert listed(timeline(result=result)) == {"chest, PA": [later.pk, None, old.pk]}
    assert "1\xa0year earlier" in client.get("/viewer/compare/", {"result": result}).text
    assert "Your upload" in client.get("/timeline/", {"result": result}).text
    # The archive's own film as a plain picture has that film's patient and date.
    plain = upload(client, png(body(11)))
    for result in plain, f"{plain}?view=lateral":
        assert timeline(result=result)["previous"] == old.pk


def test_turned_upload_is_aligned_as_it_was_given(collection, client, timeline):
    old = add_film(collection, shifted(body(10), 8, 0), "20190101")
    result = upload(client, film_file(np.rot90(body(10)), "20200101"))
    matrix = np.array(timeline("pair/", result=result, beside=old.pk)["alignment"])
    assert matrix @ [0.3, 0.5, 1] == pytest.approx([0.5, 0.3 + 8 / len(body(10))], abs=0.02)


def test_owner_states_an_uploads_patient(collection, client, timeline, api, radiologist, admin):
    known = add_film(collection, 10, "20190101")
    add_film(Collection.objects.create(name="closed", open=False), 11, PatientID="99")
    result = upload(client, png(body(12)))

    def state(patient_id, **more):
        form = {"patient_id": patient_id, **more}
        return client.post(f"/timeline/patient/?result={result}", form, follow=True).text

    for unknown in "98", "99":
        assert "No film that is open to you" in state(unknown)
    assert "Compare with another film of this patient" in state(" 4711 ")
    assert timeline(result=result)["offered"] == known.pk
    assert "4711" not in str(list(AuditEntry.objects.values("details")))
    state("")
    assert not timeline(result=result)["has_patient"]

    add_film(collection, 13, IssuerOfPatientID="OTHER")
    assert "Give its issuer too" in state("4711")
    Query.objects.get().shared_with.add(admin)
    url, form = f"/api/v1/timeline/patient/?result={result}", {"patient_id": "4711", "issuer": "H"}
    assert api(admin).put(url, form).status_code == 400
    assert api(radiologist).put(url, form).json()["offered"] == known.pk
    erase_patients([known.patient], None)
    assert not Query.objects.exists()
