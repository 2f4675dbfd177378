"""Opens every page with data in it, and has axe-core judge it in both themes."""

import io

from axe_playwright_python.base import AXE_SCRIPT
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import get_resolver, reverse

from retrieval.accounts import first_admin
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Collection
from retrieval.evaluation.models import Run
from retrieval.ingest.models import Import
from retrieval.jobs.models import Job
from retrieval.jobs.runner import run_now
from retrieval.optimisation.models import Optimisation, Reproduction
from retrieval.pipeline.models import Fit, Network, ResultMatrix
from retrieval.review.models import Proposal
from retrieval.search.models import Query, TeachingSet
from tests.archive_fixtures import add_file, fill, phantom_file, prepared
from tests.browser import log_in
from tests.provenance.helpers import PCA, save
from tests.regions.conftest import tiny_encoder  # noqa: F401
from tests.web.test_access import address, patterns

#: Parts of other pages, a redirection, and the two pages that a visitor sees.
NO_PAGES = {"batch-row", "job-progress", "viewer-about", "region-marker", "region-upload-marker"}
NO_PAGES |= {"region-cost", "image-labels", "study", "login", "setup"}

#: Closed tools are opened first. Only contrast can differ in the other theme.
JUDGE = """async () => {
  for (const tool of document.querySelectorAll("details")) { tool.name = ""; tool.open = true; }
  const found = [], serious = ["serious", "critical"];
  for (const [theme, runOnly] of [["dark"], ["light", ["color-contrast"]]]) {
    document.documentElement.dataset.theme = theme;
    document.getAnimations().filter((a) => a instanceof CSSTransition).forEach((a) => a.finish());
    const resultTypes = ["violations", "incomplete"];
    const { violations, incomplete } = await axe.run({ runOnly, resultTypes, preload: false });
    for (const { id, nodes } of violations.filter(({ impact }) => serious.includes(impact)))
      found.push(`${theme} ${id} ${nodes.map((n) => n.target)}: ${nodes[0].failureSummary}`);
    // Text in the very colour of its background counts as hidden on purpose, and is no violation.
    for (const { any, target } of incomplete.flatMap(({ nodes }) => nodes))
      if (any[0]?.data?.messageKey === "equalRatio") found.push(`${theme} invisible ${target}`);
  }
  return found;
}"""


def irma(*arguments):
    call_command(*map(str, arguments), stdout=io.StringIO(), stderr=io.StringIO())


def furnish(client, admin, folder):
    """Something of every kind. Returns the addresses of the pages that need it named."""
    collection = Collection.objects.create(
        name="default", default_experiment="icons", synthetic=True
    )
    image, other, *_ = fill(collection, range(4), ["chest", "limbs"])
    unlabelled = add_file(collection, phantom_file("chest", 8)[0], patient="a" * 32)
    set_labels(collection, {other.pk: [Given("CHEST")]}, admin)
    Proposal.objects.create(image=other, author=admin, labels=["hand"])
    prepared(prepared(collection), "regions")
    save("axes", PCA, admin)
    irma("categorise")
    irma("evaluate", "--experiment=euclidean", "--keep-matrix")
    irma("evaluate", "--experiment=euclidean", "--set=size=4")
    irma("optimize", "--experiment=euclidean", "--grid=threshold=0,5")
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
            at("optimisation", Optimisation.objects.get()),
            at("reproduction", Reproduction.objects.get()),
            at("feature", image, feature.context.key),
            at("feature-by-id", feature),
            at("feature-fit", Fit.objects.earliest("pk")),
            at("feature-matrix", ResultMatrix.objects.earliest("pk")),
            at("feature-query", rest=f"?result={result}"),
            ("feature-run", computing),
            ("admin:audit", "/admin/accounts/auditentry/"),
            ("admin:user", f"/admin/accounts/user/{admin.pk}/change/"),
            at("admin:archive_collection_change", collection),
            at("admin:index"),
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


def test_no_page_has_a_serious_violation(
    tiny_encoder,  # noqa: F811
    page,
    live_server,
    as_user,
    admin,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 2)

    def judged(url):
        assert page.goto(live_server.url + url).ok, url
        page.wait_for_function("() => !document.querySelector('.htmx-request')")
        return [f"{url}: {violation}" for violation in page.evaluate(JUDGE)]

    client = as_user(admin)
    named = furnish(client, admin, tmp_path)
    page.add_init_script(AXE_SCRIPT)
    log_in(page, live_server.url, admin)
    urls = [*named.values(), *other_pages(client, named), reverse("api-docs")]
    found = [violation for url in urls for violation in judged(url)]
    admin.set_unusable_password()
    admin.save()
    found += judged(first_admin.link()) + judged(reverse("login"))
    assert not found, "\n".join(found)
