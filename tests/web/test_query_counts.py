"""No page or list of the API makes more database queries when it lists more."""

from django.urls import get_resolver

from retrieval.accounts.models import Token, User
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection
from retrieval.evaluation.models import FindingsRun, Optimisation, Reproduction, Run
from retrieval.jobs.models import Job
from retrieval.review.models import Proposal
from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import add_file, fill, phantom_file, prepared
from tests.queries import queries_for
from tests.web.furnishing import furnish, irma, other_pages
from tests.web.test_access import address, patterns
from tests.workbench.helpers import PCA, save


def lists(client):
    for name, pattern in patterns(get_resolver()):
        listing = name.startswith("api-") or name.endswith("_changelist")
        if listing and not pattern.regex.groups and name != "api-schema":
            url = address(name, pattern)
            if client.get(url).status_code == 200:
                yield url


def add_more(client, admin, result, folder):
    collection = Collection.objects.get(name="default")
    images = fill(collection, range(4, 7), ["chest", "skull"])
    TeachingSet.objects.get().images.add(*images)
    for number, image in enumerate(images[:2]):
        user = User.objects.create_user(f"user{number}", None)
        Token.objects.issue(admin, admin.role)
        add_file(collection, phantom_file("skull", 20 + number)[0], patient="a" * 32)
        set_labels(collection, {image.pk: [Given(f"term {number}")]}, user)
        Proposal.objects.create(image=image, author=user, value=["hand"])
        TeachingSet.objects.create(owner=user, name="theirs", shared=True).images.add(image)
        client.post(f"/?image={image.pk}", {"action": "rate", f"rating-{images[3].pk}": 1})
        Query.objects.filter(root=None).latest("pk").shared_with.add(user)
        client.post(result, {"action": "rate", f"rating-{image.pk}": -1})
        save(f"axes{number}", PCA, user)
        (folder / f"{number}.png").write_bytes(phantom_file("limbs", 30 + number)[0])
        irma("import_archive", folder, f"--collection=more{number}")
        for model in Run, FindingsRun, Optimisation, Reproduction:
            copy = model.objects.earliest("pk")
            copy.pk, copy.owner, copy.job = None, user, Job.objects.order_by("pk")[number]
            copy.save()
    prepared(prepared(collection), "regions")
    irma("categorise")


def test_queries_do_not_grow(tiny_encoder, db, as_user, admin, tmp_path, monkeypatch):
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 2)
    client = as_user(admin)
    named = furnish(client, admin, tmp_path)
    urls = [*named.values(), *other_pages(client, named), *lists(client)]
    before = {url: queries_for(client, url) for url in urls}
    (folder := tmp_path / "more").mkdir()
    add_more(client, admin, named["query-result"], folder)
    after = {url: queries_for(client, url) for url in urls}
    assert len(urls) > 70
    assert {url: (before[url], after[url]) for url in urls if after[url] > before[url]} == {}
