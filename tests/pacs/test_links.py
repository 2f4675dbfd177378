import logging

import pytest
from django.test import Client

from retrieval.accounts.models import AuditEntry
from retrieval.archive.models import Collection, Image, Reading
from retrieval.search.models import Query
from tests.archive_fixtures import add_file
from tests.ingest.archives import dcm
from tests.pacs.peers import traces
from tests.server import PASSWORD

STUDY, ACCESSION = "1.2.826.0.1.777001", "ACC-90210"
SECRETS = STUDY, ACCESSION, "Quillfeather", "MRN-5150"
API = "/api/v1/open/"


@pytest.fixture(autouse=True)
def quick_default(monkeypatch):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("icons",))


def facts(number):
    ids = {"StudyInstanceUID": STUDY, "SOPInstanceUID": f"{STUDY}.{number}"}
    return ids | {"AccessionNumber": ACCESSION, "PatientID": "MRN-5150"}


def film(number, **more):
    named = {"PatientName": "Quillfeather^Zebulon", "IssuerOfPatientID": "North"}
    return dcm(number, **named | facts(number) | more)


@pytest.fixture
def pacs(archive, collection):
    """A PACS with a study of one film, and a film of another study."""
    archive.files, archive.facts = [film(0), dcm(1)], {0: facts(0)}
    return archive


@pytest.fixture
def fetcher(radiologist):
    radiologist.may_fetch = True
    radiologist.save()
    return radiologist


LINKS = [f"study={STUDY}", f"instance={STUDY}.0", f"accession={ACCESSION}"]
LINKS += [f"study={STUDY}&instance={STUDY}.0"]


def test_image_of_the_archive_opens_by_each_id_also_after_an_upgrade(
    collection, radiologist, as_user
):
    image, client = add_file(collection, film(0)), as_user(radiologist)
    for link in LINKS:
        assert client.get(f"/open?{link}").url == f"/?image={image.pk}"
        blank = dict.fromkeys(["study_uid", "instance_uid", "accession"], "")
        Image.objects.filter(pk=image.pk).update(reading=Reading.UNIDENTIFIED, **blank)
    assert client.get(f"/open/?{link}&k=3", follow=True).context["result"].search.options["k"] == 3
    assert not Query.objects.exists()


def test_several_films_give_a_choice_without_copies(collection, radiologist, as_user, api):
    images = [
        add_file(collection, film(n, ViewPosition=view)) for n, view in enumerate(["PA", "LL"])
    ]
    add_file(Collection.objects.create(name="copies"), film(0))
    page = as_user(radiologist).get(f"/open?study={STUDY}")
    assert [url for _, url in page.context["choices"]] == [f"/?image={i.pk}" for i in images]
    assert "more than one patient" not in page.text
    add_file(collection, film(2, PatientID="another", StudyInstanceUID="1.9"))
    answer = api(radiologist).get(API, {"accession": ACCESSION})
    assert (answer.status_code, answer.data["several_patients"]) == (300, True)
    assert answer.data["films"][0] == {
        "image_id": images[0].pk,
        "query": None,
        "facts": {"view": "PA"},
    }


@pytest.mark.parametrize("link", LINKS)
def test_film_of_the_pacs_becomes_one_private_query(pacs, fetcher, developer, as_user, link):
    client, stored = as_user(fetcher), Image.objects.count()
    urls = {client.get(f"/open?{link}").url for _ in range(3)}
    assert urls == {url := Query.objects.get().get_absolute_url()}
    assert (pacs.fetched, Image.objects.count()) == ([0], stored)
    assert client.get(url).context["result"].neighbours
    assert as_user(developer).get(url).status_code == 404
    entry = AuditEntry.objects.get(action="fetch from PACS")
    assert (entry.username, entry.details["queries"]) == ("radiologist", [Query.objects.get().pk])


def test_later_and_corrected_films_are_fetched_and_bad_ones_counted(pacs, fetcher, as_user):
    client, link = as_user(fetcher), f"/open?study={STUDY}"
    client.get(link)
    pacs.files += [film(2), 500, film(4)]
    pacs.facts |= {n: facts(n) | {"SeriesInstanceUID": f"3.{n}"} for n in (2, 3, 4)}
    pacs.facts[4]["Modality"] = "SR"
    page = client.get(link)
    assert (len(page.context["choices"]), pacs.fetched) == (2, [0, 2, 3])
    assert "1 more is not shown" in page.text
    pacs.facts[0]["PatientID"] = "right"
    client.get(link)
    assert pacs.fetched[3:] == [0, 3]


def test_api_opens_alike_and_other_options_cost_no_fetch(pacs, fetcher, api):
    client = api(fetcher)
    first = client.get(API, {"study": STUDY}).data
    again = client.post(API, {"accession": ACCESSION}, format="json").data
    fewer = client.get(API, {"study": STUDY, "k": 2}).data
    assert first == again
    assert fewer["neighbours"] == first["neighbours"][:2]
    assert (pacs.fetched, Query.objects.count()) == ([0], 2)


def test_api_saves_one_query_for_an_image_of_the_archive(collection, radiologist, api):
    image, client = add_file(collection, film(0)), api(radiologist)
    answers = [client.get(f"{API}?{link}").data for link in LINKS]
    assert {answer["id"] for answer in answers} == {Query.objects.get().pk}
    assert answers[0]["neighbours"][0]["id"] == image.pk


@pytest.mark.parametrize("url", [API, "/api/v1/queries/"])
def test_api_takes_a_raw_dicom_body(collection, radiologist, api, settings, url):
    def send(data):
        return api(radiologist).post(f"{url}?k=3", data, content_type="application/dicom")

    assert len(send(film(0)).data["neighbours"]) == 3
    assert [send(body).status_code for body in (b"", b"no image")] == [400, 400]
    settings.IRMA_MAX_UPLOAD_BYTES = 1000
    assert "IRMA_MAX_UPLOAD_BYTES" in send(film(0)).text


def test_answer_is_the_same_whether_or_not_the_study_exists(pacs, radiologist, as_user, api):
    def answers():
        clients = Client(), as_user(radiologist), api(radiologist)
        for client, url in zip(clients * 2, ["/open"] * 3 + [API] * 3, strict=True):
            for link in LINKS:
                answer = client.get(f"{url}?{link}")
                assert answer.status_code in (302, 401, 404)
                text = answer.context["message"] if answer.context else answer.text
                yield answer.status_code, answer.get("Location"), text

    files, pacs.files = pacs.files, []
    without = list(answers())
    pacs.files = files
    add_file(Collection.objects.create(name="closed", open=False), film(0))
    add_file(Collection.objects.get(name="default"), film(0), held=True)
    assert list(answers()) == without
    assert not pacs.asked.is_set()


@pytest.mark.parametrize(
    "link", ["", "study=", "study=1.2/../3", "accession=*", "instance=1.2,1.3"]
)
def test_link_that_names_no_one_thing_asks_nobody(pacs, fetcher, as_user, link):
    assert as_user(fetcher).get(f"/open?{link}").status_code == 400
    assert not pacs.asked.is_set()


def test_server_that_ignores_filters_gives_no_other_patients_film(pacs, fetcher, as_user):
    pacs.filters = False
    for link in "accession=other", "study=9.9", "instance=9.9":
        assert as_user(fetcher).get(f"/open?{link}").status_code in (404, 502)
    assert pacs.fetched == []


def test_server_that_hangs_is_given_up(pacs, fetcher, as_user, monkeypatch):
    monkeypatch.setattr("retrieval.pacs.links.FETCH_SECONDS", 0.1)
    pacs.awake.clear()
    answer = as_user(fetcher).get(f"/open?study={STUDY}")
    assert (answer.status_code, "took too long" in answer.text) == (502, True)


def test_no_id_is_left_in_a_table_a_log_or_a_referer(pacs, fetcher, caplog):
    caplog.set_level(logging.DEBUG)
    client = Client()
    for link in LINKS:
        client.logout()
        login = client.get(f"/open?{link}").url
        form = {"username": "radiologist", "next": f"/open?{link}"}
        answers = [client.get(login), client.post(login, form | {"password": "wrong"})]
        assert not any(secret in traces() for secret in SECRETS)
        answers += [client.post(login, form | {"password": PASSWORD}), client.get(form["next"])]
        assert {answer["Referrer-Policy"] for answer in answers} == {"strict-origin"}
        assert answers[-1].url.startswith("/queries/")
    pacs.password = "changed"
    assert client.get(form["next"]).status_code == 502
    add_file(Collection.objects.get(), film(0))
    assert client.get(form["next"]).status_code == 302
    left = traces(caplog.text)
    assert "search PACS" in left
    assert [secret for secret in SECRETS if secret in left] == []


def test_browser_goes_from_a_link_through_the_login_to_the_result(pacs, fetcher, live_server, page):
    referers = []
    page.on("request", lambda request: referers.append(request.headers.get("referer", "")))
    page.goto(link := f"{live_server.url}/open?accession={ACCESSION}")
    page.fill("[name=username]", "radiologist")
    page.fill("[name=password]", PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url("**/queries/*/")
    page.locator("img.thumbnail").first.wait_for()
    pacs.files.append(film(2))
    pacs.facts[2] = facts(2)
    page.goto(link)
    for name in "Film 2", "Film 1":
        page.get_by_role("link", name=name).click()
        page.wait_for_url("**/queries/*/")
        page.reload()
        page.go_back()
    assert (pacs.fetched, Query.objects.count()) == ([0, 2], 2)
    assert not any(ACCESSION in referer for referer in referers)
