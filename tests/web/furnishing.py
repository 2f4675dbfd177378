"""An archive with something of every kind, and the pages that show it."""

import io

from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import get_resolver, reverse

from retrieval.archive.findings import Statement, set_findings
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection
from retrieval.evaluation.models import FindingsRun, Optimisation, Reproduction, Run
from retrieval.ingest.models import Import
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.pipeline.models import Fit, Network, ResultMatrix
from retrieval.review.models import Proposal
from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import add_file, fill, phantom_file, prepared
from tests.web.test_access import address, patterns
from tests.workbench.helpers import PCA, save

#: Parts of other pages, a redirection, and the two pages that a visitor sees.
NO_PAGES = {"batch-row", "job-progress", "viewer-about", "region-marker", "region-upload-marker"}
NO_PAGES |= {"query-tool"}
NO_PAGES |= {"region-cost", "image-labels", "image-findings", "study", "login", "setup"}
NO_PAGES |= {"viewer-compare-about"}


def irma(*arguments):
    call_command(*map(str, arguments), stdout=io.StringIO(), stderr=io.StringIO())


def furnish(client, admin, folder):
    """Something of every kind. Returns the addresses of the pages that need it named."""
    collection = Collection.objects.create(
        name="default", default_experiment="icons", synthetic=True
    )
    image, other, *_ = fill(collection, range(4), ["chest", "limbs"])
    unlabelled = add_file(collection, phantom_file("chest", 8)[0], patient="a" * 32)
    collection.images.filter(pk=image.pk).update(patient=unlabelled.patient)
    set_labels(collection, {other.pk: [Given("CHEST")]}, admin)
    Proposal.objects.create(image=other, author=admin, value=["hand"])
    prepared(prepared(collection), "regions")
    save("axes", PCA, admin)
    irma("categorise")
    irma("evaluate", "--experiment=euclidean", "--keep-matrix")
    irma("evaluate", "--experiment=euclidean", "--set=size=4")
    irma("optimize", "--experiment=euclidean", "--grid=threshold=0,5")
    read = {each.pk: [Statement("plate", each.pk % 2 == 0)] for each in collection.images.all()}
    set_findings(collection, read)
    irma("evaluate", "--findings")
    irma("papers", "--out", folder / "papers")
    (folder / "hand").mkdir()
    (folder / "hand" / "1.png").write_bytes(phantom_file("limbs", 9)[0])
    irma("import_archive", folder / "hand", "--collection=other")
    computing = client.post("/features/", {"experiment": "axes"}).url
    run_now(Job.objects.latest("pk"))
    client.post("/sets/", {"name": "Chests", "ticked": [image.pk, unlabelled.pk]})
    first = client.post(
        "/", {"image": SimpleUploadedFile("a.png", phantom_file("chest", 50)[0])}
    ).url
    result = client.post(first, {"action": "rate", f"rating-{image.pk}": 1}).url
    feature, (run, second) = image.features.earliest("pk"), Run.objects.order_by("pk")[:2]

    def at(name, *values, rest=""):
        return name, reverse(name, args=[getattr(each, "pk", each) for each in values]) + rest

    return dict(
        [
            *(at(name, image) for name in ("image-masks", "feature-root")),
            at("image", unlabelled),
            at("patient-delete", unlabelled),
            ("query-result", result),
            ("result's sheet", f"{result}?as=sheet"),
            at("viewer", rest=f"?result={result}"),
            ("set's viewer", f"/viewer/?set={TeachingSet.objects.get().pk}"),
            ("result about a finding", f"{result}?about=plate"),
            ("result by region", f"/?image={image.pk}&box=0.2,0.2,0.7,0.7"),
            at("timeline", rest=f"?at={unlabelled.pk}"),
            at("viewer-compare", rest=f"?at={unlabelled.pk}&beside={image.pk}"),
            at("batch", rest=f"?query={Query.objects.earliest('pk').pk}"),
            at("teaching-set", TeachingSet.objects.get()),
            at("region-category", image.labels.get().category),
            at("job", Job.objects.earliest("pk")),
            at("import", Import.objects.get()),
            at("network", Network.objects.latest("pk")),
            at("experiment", "axes"),
            at("run", run),
            at("run-samples", run),
            at("run-compare", rest=f"?run={run.pk}&run={second.pk}"),
            at("findingsrun", FindingsRun.objects.get()),
            at("findingsrun-images", FindingsRun.objects.get(), rest="?finding=plate"),
            at("optimisation", Optimisation.objects.get()),
            at("reproduction", Reproduction.objects.get()),
            at("feature", image, feature.context.key),
            at("feature-by-id", feature),
            at("feature-fit", Fit.objects.earliest("pk")),
            at("feature-matrix", ResultMatrix.objects.earliest("pk")),
            at("feature-query", rest=f"?result={result}"),
            ("feature-run", computing),
            at("admin:accounts_user_changelist"),
            at("admin:accounts_user_change", admin),
            at("admin:auth_user_password_change", admin),
            at("admin:archive_collection_change", collection),
            at("admin:archive_collection_delete", collection),
            at("admin:archive_category_change", image.labels.get().category),
        ]
    )


def other_pages(client, named):
    """Any further URL that gives a page. One that has parameters must be named in `furnish`."""
    for name, pattern in patterns(get_resolver()):
        if name in named.keys() | NO_PAGES or name.startswith("admin:"):
            continue
        if (url := address(name, pattern)).endswith("/") and not url.startswith("/api/"):
            response = client.get(url)
            assert response.status_code in (200, 405), f"{name} is not among the pages"
            if b"<html" in response.getvalue():
                yield url
