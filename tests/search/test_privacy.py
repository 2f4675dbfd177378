"""Who reaches a query, and how long it lasts."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.http import Http404
from django.test import RequestFactory
from django.utils import timezone

from retrieval.archive.models import Collection
from retrieval.pipeline.models import Context, Feature
from retrieval.search.models import Query
from retrieval.search.pages import result_at
from retrieval.search.saved_queries import delete_expired
from tests.archive_fixtures import add_file, prepared
from tests.search.conftest import Asker, ids, upload


def reachable(client, step):
    pages = [f"/queries/{step}/{rest}" for rest in ("", "?as=csv", "?as=sheet", "picture.jpg")]
    urls = [*pages, f"/api/v1/queries/{step}/", f"/api/v1/queries/{step}/history/"]
    return {client.get(url).status_code for url in urls}


def share(ask, answer, **fields):
    return ask.client.patch(f"/api/v1/queries/{answer['id']}/", fields, format="json")


def later(monkeypatch):
    then = timezone.now() + timedelta(hours=25)
    monkeypatch.setattr(timezone, "now", lambda: then)


def test_not_even_an_admin_reaches_an_unshared_query(ask, api, admin):
    first = ask.query()
    second = ask.step(first, "examples", {"image": upload("skull")}, format="multipart")
    outsider = Asker(api(admin))
    own = outsider.query()
    for step in (first, second):
        assert reachable(ask.client, step["id"]) == {200}
        assert reachable(outsider.client, step["id"]) == {404}
        for kind in ("feedback", "examples", "options", "combine"):
            outsider.step(step, kind, {}, status=404)
        outsider.step(own, "combine", {"operator": "or", "other": step["id"]}, status=404)
        assert share(outsider, step, shared_with=["admin"]).status_code == 404
        assert outsider.client.delete(f"/api/v1/queries/{step['id']}/").status_code == 404
        assert "not shared with you" in outsider.client.get(f"/batch/{step['id']}/").text
    assert [each["id"] for each in outsider.client.get("/api/v1/queries/").json()["results"]] == [
        own["id"]
    ]
    request = RequestFactory().get("/")
    request.user = admin
    with pytest.raises(Http404):
        result_at(request, f"/queries/{first['id']}/")


def test_the_viewer_and_the_feature_browser_serve_only_a_living_query_to_its_owner(
    collection, api, developer, admin, monkeypatch
):
    owner, outsider = Asker(api(developer)), api(admin)
    features = Feature.objects.count()
    first = owner.query()
    result = f"result=/queries/{first['id']}/&at={ids(first)[0]}"
    pages = "viewer/", "viewer/about/", "api/v1/why/", "features/query/", "features/query.npy"
    icon = Context.objects.filter(method="scale").earliest("pk").key
    urls = [f"/{page}?{result}" for page in (*pages, "api/v1/features/query/")]
    urls += [f"/queries/{first['id']}/pixels", f"/features/pictures/{icon}?query={first['id']}"]
    assert {owner.client.get(url).status_code for url in urls} == {200}
    urls += [f"/regions/uploads/{first['id']}/"]
    assert {outsider.get(url).status_code for url in urls} == {404}
    assert Feature.objects.count() == features
    later(monkeypatch)
    assert {owner.client.get(url).status_code for url in urls} == {404}


def test_a_refused_combination_copies_no_upload_into_a_shared_query(ask):
    first, private = ask.query(), ask.query(upload("skull"))
    ask.step(first, "combine", {"operator": "or", "other": private["id"]}, status=400, view="x")
    assert Query.objects.count() == 2


def test_a_colleague_refines_a_shared_query_until_it_is_withdrawn(ask, api, colleague):
    first, other = ask.query(), Asker(api(colleague))
    assert "no user named nobody" in share(ask, first, shared_with=["nobody"]).text
    share(ask, first, shared_with=["colleague"], name="Odd chest")
    assert reachable(other.client, first["id"]) == {200}
    assert "Odd chest" in other.client.get("/queries/").text
    refined = other.rate(first, {ids(first)[1]: 1})
    assert ids(ask.again(refined)) == ids(refined)
    assert share(other, refined, kept=True).status_code == 404
    other.step(other.query(), "combine", {"operator": "or", "other": first["id"]}, status=400)
    share(ask, first, shared_with=[])
    assert reachable(other.client, first["id"]) == reachable(other.client, refined["id"]) == {404}


def test_sharing_opens_no_closed_collection(ask, api, as_user, admin, colleague, collection):
    owner = Asker(api(admin))
    first = owner.query()
    share(owner, first, shared_with=["colleague"])
    collection.open = False
    collection.save()
    other = api(colleague)
    assert other.get(f"/api/v1/queries/{first['id']}/").status_code == 404
    assert "thumbnail.jpg" not in other.get(f"/queries/{first['id']}/?as=sheet").text
    for user, named in (admin, True), (colleague, False):
        assert (f", in {collection.name}" in as_user(user).get("/queries/").text) == named
        found = as_user(user).get("/queries/", {"words": collection.name}).context["page"]
        assert bool(found) == named


def test_a_step_does_not_name_its_collection(ask, api, admin, colleague):
    add_file(closed := Collection.objects.create(name="ward", open=False), upload().read())
    owner = Asker(api(admin))
    first = owner.query()
    owner.step(first, "options", {}, collection=prepared(closed, "icons").name, experiment="icons")
    share(owner, first, shared_with=["colleague"])
    steps = api(colleague).get(f"/api/v1/queries/{first['id']}/history/").text
    assert ("In another collection" in steps, "ward" in steps) == (True, False)


def test_a_query_follows_its_collection_to_another_name(ask, collection):
    first = ask.query()
    both = ask.step(first, "combine", {"operator": "or", "other": ask.query(upload("skull"))["id"]})
    former, collection.name = collection.name, "renamed"
    collection.save(update_fields=["name"])
    Collection.objects.create(name=former)
    assert [ids(ask.again(step)) for step in (first, both)] == [ids(first), ids(both)]


def test_a_page_tells_of_a_closed_collection_as_of_a_renamed_one(as_user, radiologist):
    Collection.objects.create(name="ward", open=False)
    for name in "ward", "former":
        page = as_user(radiologist).get("/archive/", {"collection": name})
        assert page.status_code == 404
        assert f"no collection named {name}. It may have been renamed." in page.text


def test_a_query_expires_with_its_steps_unless_it_is_kept(ask, monkeypatch):
    passing, kept = (ask.rate(first, {ids(first)[0]: 1}) for first in (ask.query(), ask.query()))
    assert share(ask, kept, kept=True).json()["expires"] is None
    later(monkeypatch)
    assert reachable(ask.client, passing["id"]) == reachable(ask.client, passing["parent"]) == {404}
    delete_expired()
    assert sorted(Query.objects.values_list("pk", flat=True)) == [kept["parent"], kept["id"]]
    assert ids(ask.again(kept)) == ids(kept)


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor != "sqlite", reason="it reads SQLite's own files")
def test_an_expired_upload_is_in_no_file(ask, monkeypatch):
    query = Query.objects.get(pk=ask.query()["id"])
    traces = [bytes(query.picture)[start : start + 48] for start in (3000, 4000, 5000)]
    database = Path(connection.settings_dict["NAME"])

    def found():
        held = b"".join(file.read_bytes() for file in database.parent.glob(f"{database.name}*"))
        return any(trace in held for trace in [*traces, query.digest.encode()])

    assert found()
    later(monkeypatch)
    delete_expired()
    assert not found()
