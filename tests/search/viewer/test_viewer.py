import json

import numpy as np
import pytest
from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from features.experiments import experiments
from features.imaging import read_radiograph
from features.imaging.pictures import png
from retrieval.accounts.models import AuditEntry
from retrieval.archive.findings import Statement, insert_findings
from retrieval.archive.models import Image
from retrieval.pipeline.experiments import save_experiment
from retrieval.search.pages import result_at
from retrieval.search.viewer.explanation import in_words
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.features.imaging.files import dicom

STORED = np.arange(40 * 60, dtype=np.uint16).reshape(40, 60)


def upload(client, data):
    return client.post("/", {"image": SimpleUploadedFile("q.png", data)}).url


def test_pixels_arrive_at_full_depth_with_their_window(empty, radiologist, as_user):
    image = add_file(empty, dicom(STORED, WindowCenter=1000, WindowWidth=401))
    body = as_user(radiologist).get(reverse("image-pixels", args=[image.pk])).content
    start = 4 + int.from_bytes(body[:4], "little")
    header = json.loads(body[4:start])
    assert (header["width"], header["height"], header["white"]) == (60, 40, 2399)
    assert header["window"] == pytest.approx([800, 1200], abs=1.5)
    assert (np.frombuffer(body[start:], "<u2") == STORED.ravel()).all()


def test_a_window_beyond_the_values_adds_no_bit(empty, radiologist, as_user):
    image = add_file(empty, dicom(STORED, WindowCenter=1000, WindowWidth=8000))
    body = as_user(radiologist).get(reverse("image-pixels", args=[image.pk])).content
    header = json.loads(body[4 : 4 + int.from_bytes(body[:4], "little")])
    assert (header["white"] > 4095, header["bits"]) == (True, 12)


def test_case_shows_findings_notes_and_safe_metadata_only(empty, radiologist, as_user):
    data = dicom(STORED, PatientName="ROE^JANE", ViewPosition="AP")
    image = add_file(empty, data, path="Roe.dcm", notes="<b>Healed</b>")
    insert_findings(empty, {image.pk: [Statement("fracture", True)]})
    text = as_user(radiologist).get(reverse("viewer"), {"at": image.pk}).text
    assert all(part in text for part in ("fracture", "&lt;b&gt;Healed", "<dd>AP</dd>"))
    assert "roe" not in text.lower()


def test_study_link_redirects_with_the_files_uid_and_is_audited(
    empty, radiologist, as_user, settings
):
    image = add_file(empty, dicom(STORED, StudyInstanceUID="1.2.3.44"))
    client, link = as_user(radiologist), reverse("study", args=[image.pk])
    assert client.get(link).status_code == 404
    settings.IRMA_STUDY_URL = "https://pacs.example/view?uid={study_uid}"
    page = client.get(reverse("viewer"), {"at": image.pk}).text
    assert (link in page, "1.2.3.44" in page) == (True, False)
    assert client.get(link).url == "https://pacs.example/view?uid=1.2.3.44"
    entry = AuditEntry.objects.get(action="open study")
    assert (entry.username, entry.details) == ("radiologist", {"image": image.pk})


def test_outsider_reaches_no_upload_and_no_closed_image(collection, radiologist, admin, as_user):
    result, image = upload(as_user(admin), phantom_file("chest", 9)[0]), Image.objects.first()
    outsider, given = as_user(radiologist), {"result": result, "at": image.pk}
    pixels = as_user(admin).get(reverse("viewer"), {"result": result}).context["first"]["pixels"]
    assert as_user(admin).get(pixels).status_code == 200
    for url in (reverse("viewer"), reverse("viewer-about"), reverse("api-why"), pixels):
        assert outsider.get(url, given).status_code == 404
    elsewhere = {"result": f"//other.example/?image={image.pk}"}
    assert outsider.get(reverse("viewer"), elsewhere).status_code == 404
    collection.open = False
    collection.save(update_fields=["open"])
    collection.groups.add(Group.objects.create(name="ward"))
    for url in (reverse("viewer"), reverse("image-pixels", args=[image.pk])):
        assert outsider.get(url, {"at": image.pk}).status_code == 404


@pytest.fixture
def explained(rf, admin, as_user, api):
    """The result for a file, and what the API says of its best neighbour."""

    def explain(data, experiment):
        url = f"{upload(as_user(admin), data).partition('?')[0]}?experiment={experiment}"
        request = rf.get("/")
        request.user = admin
        result = result_at(request, url)[1]
        best = result.neighbours[0]
        return result, api(admin).get("/api/v1/why/", {"result": url, "at": best.card.id}).json()

    return explain


def test_shares_are_the_terms_of_a_weighted_sum(collection, explained):
    prepared(collection, "clef-baseline")
    result, why = explained(phantom_file("chest", 9)[0], "clef-baseline")
    weights, distance = {"idm": 0.42, "ccf": 0.18, "tamura": 0.4}, result.neighbours[0].distance
    terms = {part["node"]: weights[part["node"]] * part["relative"] for part in why["shares"]}
    assert sum(terms.values()) == pytest.approx(distance, rel=1e-4)
    for part in why["shares"]:
        assert part["share"] == pytest.approx(terms[part["node"]] / distance, abs=1e-4)


def test_field_is_drawn_inside_the_borders(collection, explained):
    film = np.random.default_rng(0).integers(0, 200, (60, 50), np.uint8)
    bordered = np.pad(film, ((0, 20), (10, 40)), constant_values=255)
    assert explained(png(bordered), "icons")[1]["field"]["box"] == [0.1, 0, 0.6, 0.75]


def test_field_of_a_turned_query_is_drawn_on_the_query_as_given(collection, explained):
    data = phantom_file("chest", 8)[0]
    result, why = explained(png(np.rot90(read_radiograph(data).pixels)), "icons")

    assert result.turn == 3
    residuals = np.array(why["field"]["residuals"])
    assert (
        residuals.sum()
        == result.answer.values["shape"].values[result.ids == result.neighbours[0].card.id]
    )
    assert sum(part["share"] for part in why["shares"]) == pytest.approx(1)
    assert (residuals == np.rot90(explained(data, "icons")[1]["field"]["residuals"])).all()
    first = why["posteriors"][0]
    labels = Image.objects.filter(pk__in=first["carriers"]).values_list("labels__category__text")
    assert set(labels) == {(first["category"],)}


def test_upload_is_seen_at_full_depth_from_its_own_file_only(collection, admin, as_user):
    client, data = as_user(admin), dicom(STORED)
    url = client.get(reverse("viewer"), {"result": upload(client, data)}).context["first"]["pixels"]
    own, other = (
        client.post(url, {"image": SimpleUploadedFile("q", file)})
        for file in (data, dicom(STORED.T))
    )
    assert own.content.endswith(STORED.tobytes())
    assert (b'"white": 255' in client.get(url).content, other.status_code) == (True, 404)


def test_image_beyond_the_shortlist_is_explained_too(collection, admin, api):
    settings = {"shortlist.above": 0, "shortlist.keep": 4}
    save_experiment("short", experiments()["icons"], settings, admin)
    prepared(collection, "short")
    query, far = (Image.objects.get(path=f"{region}-0.png").pk for region in ("chest", "skull"))
    given = {"result": f"/?image={query}&experiment=short&k=3", "at": far}
    shares = api(admin).get("/api/v1/why/", given).json()["shares"]
    assert {part["node"] for part in shares} == {"shape", "penalty", "layout"}
    assert sum(part["share"] for part in shares) == pytest.approx(1)


def test_image_beyond_the_result_is_shown_beside_the_query(collection, radiologist, as_user):
    query, far = (Image.objects.get(path=f"{region}-0.png").pk for region in ("chest", "skull"))
    client, result = as_user(radiologist), f"/?image={query}&k=2"
    page = client.get(reverse("viewer"), {"result": result, "at": far})
    assert (page.context["at"], page.context["image"].pk) == (far, query)
    Image.objects.filter(pk=far).update(held=True)
    page = client.get(reverse("viewer"), {"result": result, "at": far})
    assert ("That image is gone" in page.text, f'data-id="{far}"' in page.text) == (True, False)


def test_what_is_most_alike_comes_first_with_the_longest_bar():
    parts = [("far", 0.7, 1.4), ("middling", 0.2, 0.6), ("near", 0.1, 0.25)]
    shares = [dict(zip(("name", "share", "relative"), part, strict=True)) for part in parts]
    shown = [tuple(measure.values()) for measure in in_words(shares)["measures"]]
    assert shown == [("near", 75), ("middling", 40), ("far", 0)]
