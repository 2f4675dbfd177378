"""Second steps on a result page: its modes, sharing, the list of queries, and plain answers."""

import csv
import html
import io
import re
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from retrieval.accounts.models import User
from retrieval.archive.changes import changing
from retrieval.archive.findings import Statement, set_findings
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection, Image
from retrieval.search.certainty import safer_answer
from retrieval.search.models import Query, TeachingSet
from retrieval.search.serializers import turn_in_words
from retrieval.search.services import Posterior
from tests.archive_fixtures import prepared
from tests.search.conftest import ids, upload
from tests.search.test_pages import client, shown, table  # noqa: F401

# ruff: noqa: F811


def act(client, url, action, **form):
    return client.post(url, {"action": action, **form}).url


def chips(client, url):
    return list(map(html.unescape, re.findall(r'"Remove: (.*?)"', client.get(url).text)))


def tool(client, name, url):
    return client.get("/queries/tool/", {"tool": name, "result": url}).text


def seen_in(text):
    return re.findall(r'name="seen" value="(\w*)"', text)


@pytest.fixture
def first(client):
    return client.post("/", {"image": upload()}).url


def test_a_filter_inside_a_combination_is_shown_and_cleared(client, first):
    filtered = act(client, first, "options", category="chest")
    both = act(client, filtered, "combine", operator="and", other=first.split("/")[2])
    assert chips(client, both) == ["chest", "AND another result"]
    assert len(shown(client.get(both))) == 4
    for mode in "filters", "chest":
        cleared = act(client, both, "remove", mode=mode)
        assert chips(client, cleared) == ["AND another result"]
        assert shown(client.get(cleared)) == shown(client.get(first))


def test_each_mode_is_removed_alone_until_the_first_result_is_back(client, first, collection):
    prepared(collection, "euclidean")
    plain = shown(client.get(first))
    url = act(client, first, "options", experiment="euclidean", level="region", exhaustive="on")
    url = act(client, url, "rate", **{f"rating-{plain[9]}": 1})
    url = act(client, url, "ticked", ticked=[plain[20]])
    url = act(client, url, "combine", operator="or", other=first.split("/")[2])
    url = act(client, url, "options", view="frontal")
    left = chips(client, url)
    assert len(left) == 7
    while left:
        url = act(client, url, "remove", mode=left.pop())
        assert sorted(chips(client, url)) == sorted(left)
    assert shown(client.get(url)) == plain
    assert "does not apply" in client.post(url, {"action": "remove"}, follow=True).text


def test_every_tool_opens_on_a_search_from_the_archive(client):
    url = f"/?image={Image.objects.first().pk}"
    names = [name for name, _ in client.get(url).context["tools"]]
    answers = [client.get("/queries/tool/", {"tool": name, "result": url}) for name in names]
    assert [answer.status_code for answer in answers] == [200] * 7


def test_a_form_that_is_sent_twice_makes_one_step(client, first):
    form = {f"rating-{shown(client.get(first))[3]}": 1}
    assert act(client, first, "rate", **form) == act(client, first, "rate", **form)
    assert Query.objects.count() == 2


def test_a_refused_form_is_explained_in_plain_words_and_stores_nothing(client):
    url = f"/?image={Image.objects.first().pk}"
    for form, words in [
        ({"action": "options", "date": "May"}, ">Date: Write a date as"),
        ({"action": "share", "shared_with": "nobody"}, ">There is no user named nobody."),
    ]:
        assert words in client.post(url, form, follow=True).text
    assert not Query.objects.exists()


def test_a_colleague_opens_the_step_that_was_shared(client, first, as_user, colleague):
    def opened(by):
        return re.search(r'href="(/queries/\d+/)"', by.get("/queries/").text)[1]

    assert 'value="colleague"' in tool(client, "share", first)
    second, other = act(client, first, "options", level="region"), as_user(colleague)
    act(client, second, "share", shared_with=["colleague"])
    newest = act(other, second, "options", category="skull")
    act(client, newest, "keep", name="Ribs")
    assert (opened(other), opened(client)) == (second, newest)
    act(client, f"{first}?view=lateral", "share", shared_with=["colleague"])
    assert chips(other, opened(other)) == ["lateral view"]
    assert other.get("/queries/tool/", {"tool": "share", "result": first}).status_code == 404


def test_the_sender_is_told_who_cannot_open_the_collection(as_user, admin, colleague, collection):
    Collection.objects.update(open=False)
    User.objects.create_user("chief", None, role=admin.role)
    client = as_user(admin)
    url = client.post("/", {"image": upload()}).url
    form = {"action": "share", "shared_with": ["colleague", "chief"]}
    page = client.post(url, form, follow=True).text
    assert "Shared with chief, who" in page
    assert "colleague cannot open this result, because the collection default" in page


def test_a_stale_tab_asks_before_it_unshares_or_renames(client, first, colleague):
    stale = {name: seen_in(tool(client, name, first))[0] for name in ("share", "keep")}
    act(client, first, "share", shared_with=["colleague"], seen=stale["share"])
    act(client, first, "keep", name="Ribs", seen=stale["keep"])
    for action, seen in stale.items():
        assert client.post(first, {"action": action, "seen": seen}).status_code == 409
    assert colleague.shared_queries.get().name == "Ribs"


def test_a_stale_tab_asks_before_it_changes_or_deletes_a_set(client):
    one, two = Image.objects.values_list("pk", flat=True)[:2]
    client.post("/sets/", {"name": "Ribs", "ticked": [one]})
    url = TeachingSet.objects.get().get_absolute_url()
    settings, contents = seen_in(client.get(url).text)
    client.post("/sets/", {"name": "Ribs", "ticked": [two]})
    assert client.post(url, {"delete": "", "seen": contents}).status_code == 409
    assert client.post(url, {"name": "Ribs", "shared": "on", "seen": settings}).status_code == 302
    assert client.post(url, {"name": "Old ribs", "seen": settings}).status_code == 409
    assert TeachingSet.objects.get(name="Ribs").shared


def test_queries_are_found_by_name_colleague_and_step(client, first, colleague):
    def found(words):
        return [q.pk for q in client.get("/queries/", {"words": words}).context["page"]]

    second = client.post("/", {"image": upload("skull")}).url
    act(client, first, "keep", name="Ödem (links)")
    act(client, act(client, second, "options", view="lateral"), "share", shared_with=["colleague"])
    one, two = (int(url.split("/")[2]) for url in (first, second))
    assert [found(words) for words in ("ödem (li", "LATERAL coll", "ödem coll", "default")] == [
        [one],
        [two],
        [],
        [two, one],
    ]
    assert act(client, first, "delete", words="a b") == "/queries/?words=a+b"
    assert found("") == [two]


def test_an_expired_query_says_so(client, first):
    Query.objects.update(expires=timezone.now() - timedelta(seconds=1))
    for url in first, f"/viewer/?result={first}", f"/api/v1{first}":
        response = client.get(url)
        assert (response.status_code, "has expired" in response.text) == (404, True), url


@pytest.mark.parametrize("path", ["images/", "find/", "regions/places/", "queries/{}/"])
def test_an_unknown_filter_is_refused(ask, path):
    response = ask.client.get(f"/api/v1/{path.format(ask.query()['id'])}", {"veiw": "PA"})
    assert (response.status_code, "veiw" in response.json()["detail"]) == (400, True)


def test_an_unfamiliar_file_gets_no_category_on_the_page_or_in_the_csv(client, first, monkeypatch):
    monkeypatch.setattr("features.engine.executor.Answer.unfamiliar", True)
    page = client.get(first).text
    assert ("does not know what this is" in page, 'id="posteriors"' in page) == (True, False)
    form = {"name": ["ct"], "query": [first.split("/")[2]], "problem": [""]}
    [row] = table(client.post("/batch/predictions.csv", form))
    assert {name for name, value in row.items() if value} == {
        "file",
        "query",
        "unfamiliar",
        "unsure",
    }


def test_every_interface_warns_when_all_guesses_are_unlikely(client, collection, ask, tmp_path):
    assert ask.query()["unsure"] is False
    assert "does not know" not in client.post("/", {"image": upload()}, follow=True).text
    images = collection.images.values_list("pk", flat=True)
    set_labels(collection, {pk: [Given(f"{name} {pk}") for name in "abc"] for pk in images})
    assert "does not know what this is" in client.post("/", {"image": upload()}, follow=True).text
    assert "not sure" in client.post("/batch/", {"image": upload()}).text
    form = {"name": "q", "query": Query.objects.latest("pk").pk, "problem": ""}
    text = client.post("/batch/predictions.csv", form).getvalue().decode()
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["unsure"], ask.query()["unsure"]) == ("yes", True)
    (file := tmp_path / "query.png").write_bytes(upload().read())
    call_command("query", file, stdout=(out := io.StringIO()))
    assert "more likely wrong than right" in out.getvalue()


def test_a_turn_is_named_only_as_far_as_there_was_one():
    named = [turn_in_words(*turn) for turn in [(0, False), (0, True), (90, True)]]
    assert named == ["", "inverted", "turned left and inverted"]


def test_free_text_beside_a_few_codes_gives_one_answer(ask, collection):
    chests = list(collection.images.filter(path__startswith="chest").values_list("pk", flat=True))
    set_labels(collection, {pk: [Given("thorax/frontal")] for pk in chests})
    answer = ask.query(view="frontal", k=24)
    assert (answer["posteriors"][0]["name"], answer["code"]) == ("thorax/frontal", None)
    assert set(chests) < set(ids(answer))


@pytest.mark.parametrize(
    ("votes", "safer"),
    [
        ({"1121-120-414-700": 0.7, "1121-120-415-700": 0.3}, "hand, AP"),
        ({"1121-120-414-700": 0.95, "1121-120-415-700": 0.05}, ""),
        ({"1121-120-414-700": 0.6, "1123-127-500-000": 0.4}, ""),
        ({"1124-310-610-625": 0.55, "1124-310-620-625": 0.45}, "breast, from above"),
        ({"left knee/AP": 0.6, "right knee/AP": 0.4}, "knee/AP"),
        ({"knee/left/AP": 0.6, "knee/right/AP": 0.4}, "knee/AP"),
        ({"knee, left": 0.6, "knee, right": 0.4}, "knee"),
        ({"left knee/AP": 0.6, "left knee/lateral": 0.4}, "left knee"),
        ({"hand/frontal": 0.6, "hand/lateral": 0.4}, "hand"),
        ({"chest/frontal": 0.55, "1123-127-500-000": 0.45}, "chest"),
        ({"hand/frontal": 0.8, "1123-127-500-000": 0.2}, ""),
    ],
)
def test_the_safer_answer_drops_what_is_doubtful(db, votes, safer):
    assert safer_answer([Posterior(text, text, p) for text, p in votes.items()]) == safer


def test_a_tile_names_its_category_in_words(client, first):
    tiles = client.get(first).text.partition('id="neighbours"')[2]
    text = re.sub(r"<[^>]*>", "", tiles)
    assert ("chest" in text, re.search(r"\d{4}-\w{3}-", text)) == (True, None)


def test_the_patients_own_films_are_marked_and_can_be_left_out(client, collection):
    chests = collection.images.filter(path__startswith="chest")
    with changing(collection) as touched:
        chests.update(patient="a" * 32)
        touched.update(chests.values_list("pk", flat=True))
    # The file names no patient, but the archive knows its picture.
    url = client.post("/", {"image": upload(seed=0)}).url
    page = client.get(url).text
    assert (page.count(">same patient<"), "3 of these are the same" in page) == (3, True)
    others = act(client, url, "options", patient="other")
    assert chips(client, others) == ["other patients only"]
    assert len(found := shown(client.get(others))) == 20
    assert not chests.filter(pk__in=found).exists()


def test_findings_and_facts_are_picked_from_those_that_the_collection_has(client, first):
    def choices(name, url=first):
        select = re.search(f'<select id="{name}".*?</select>', tool(client, "filters", url))
        return re.findall(r'value="(.*?)"', select[0])

    assert (choices("finding"), choices("absent"), choices("sex")) == ([""], [""], [""])
    image = Image.objects.first()
    set_findings(image.collection, {image.pk: [Statement("plate", True), Statement("pin", False)]})
    assert (choices("finding"), choices("absent")) == (["", "plate"], ["", "pin"])
    assert choices("finding", f"{first}?finding=nail") == ["", "plate", "nail"]


def test_a_shared_set_shows_a_colleague_no_closed_image_and_its_owner_is_told(
    as_user, admin, colleague, collection
):
    Collection.objects.update(open=False)
    owner, other, image = as_user(admin), as_user(colleague), Image.objects.first()
    owner.post("/sets/", {"name": "Ribs", "ticked": [image.pk]})
    ribs = TeachingSet.objects.get()
    given, url = {"set": ribs.pk, "at": image.pk}, ribs.get_absolute_url()
    assert other.get("/viewer/", given).status_code == 404
    page = owner.post(url, {"name": "Ribs", "shared": "on"}, follow=True).text
    assert "Its images from default are seen only by" in page
    assert other.get("/viewer/", given).url == url
    assert other.get("/viewer/about/", given).status_code == 404
