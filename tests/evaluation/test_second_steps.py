"""Going on from a run, a matrix or a winner gives what its page showed."""

from html import unescape
from re import findall

import pytest
from playwright.sync_api import expect

from features.engine.descriptions import describe_settings
from features.engine.plan import Plan
from features.evaluation.grid import read_grid
from features.experiments import experiments
from retrieval.archive.labels import Given, labels_of, set_labels
from retrieval.archive.models import Collection
from retrieval.evaluation import samples
from retrieval.evaluation.models import Optimisation, Run
from retrieval.evaluation.options import RunOptions, read_parameters
from retrieval.evaluation.report import Report
from retrieval.jobs.runner import run_now
from retrieval.pipeline.experiments import UnknownExperiment, find, save_experiment
from retrieval.pipeline.models import ResultMatrix
from retrieval.pipeline.preparation import submit_preparation
from tests.archive_fixtures import fill
from tests.browser import log_in


def link(page, text):
    return unescape(findall(rf'<a href="([^"]+)"[^>]*>{text}', page.text)[0])


def test_search_with_it_finds_the_neighbours_of_the_run(
    images, empty, irma, as_user, developer, radiologist
):
    run = Run.objects.get(pk=irma("evaluate", "--experiment=euclidean", "--set=size=4")["id"])
    client, name = as_user(developer), f"euclidean@run-{run.pk}"
    page = client.get(f"/evaluation/{run.pk}/samples/")
    run_now(submit_preparation(empty, find(name)))
    result = client.get(link(page, "Search with it")).context["result"]
    wanted = [neighbour.id for neighbour in page.context["entries"][0].neighbours]
    assert result.search.experiment.network.nodes["icon"]["size"] == 4
    assert [each.card.id for each in result.neighbours if not each.same_image][:6] == wanted

    again = client.get(link(client.get(run.get_absolute_url()), "Run again")).context["form"]
    assert (again["experiment"].value(), again["set"].value()) == ("euclidean", "size=4")
    with pytest.raises(UnknownExperiment):
        find(name, as_user(radiologist).get("/").wsgi_request)


def test_a_matrix_over_two_collections_is_listed_under_its_run_and_scored(
    images, irma, as_user, developer
):
    fill(Collection.objects.create(name="other"), range(20, 23), ["chest", "skull"])
    flags = "--test-collection=other", "--set=classifier=knn", "--level=region", "--leave-out=image"
    first = irma("evaluate", "--experiment=euclidean", *flags)
    client, matrix = as_user(developer), ResultMatrix.objects.get()
    page = client.get("/evaluation/matrices/")
    assert [(row.maker.pk, row.node) for row in page.context["rows"]] == [(first["id"], "distance")]
    shelves = client.get("/features/?collection=default").context["shelves"]
    [shelf] = [each for each in shelves if each.runs]
    assert [node for node, _ in shelf.columns["Result matrices"]] == ["distance"]

    refused = client.post("/evaluation/", {"matrix": matrix.pk, "collection": "default"})
    assert "has none of the run&#x27;s samples" in refused.text
    client.post("/evaluation/", client.get(link(page, "Score")).context["form"].initial)
    run_now(Run.objects.first().job)
    scored = Run.objects.first().figures
    assert Run.objects.first().options == Run.objects.get(pk=first["id"]).options
    assert (scored["samples"], scored["error_rate"]) == (6, first["nearest_neighbour_error_rate"])


def test_a_folded_cell_judges_its_samples_at_that_level(images, empty, irma):
    own = labels_of([images[0].pk])[images[0].pk][0].text
    set_labels(empty, {images[0].pk: [Given(f"{own[:5]}999{own[8:]}")]})
    run = Run.objects.get(pk=irma("evaluate", "--experiment=euclidean")["id"])
    row = Report(run).outcomes.samples.tolist().index(images[0].pk)
    for fold, right in ("label", False), ("region", True):
        [entry] = samples.entries(Report(run, fold=fold), [row], 1)
        assert (entry.right, entry.neighbours[0].relevant) == (right, right)
    titles = [fold.title for fold in Report(run).folds.values()]
    assert "anatomy: main region only" in titles
    assert len(set(titles)) == len(titles)


def test_a_correction_does_not_overwrite_a_newer_label(run, mislabelled, empty, as_user, admin):
    client = as_user(admin)
    entry = client.get(f"/evaluation/{run.pk}/samples/?only=wrong").context["entries"][0]
    set_labels(empty, {mislabelled.pk: [Given("hand")]})
    given = {"label": entry.guesses[0].named.category, "seen": entry.seen}
    answer = client.post(f"/evaluation/{run.pk}/samples/{mislabelled.pk}/label/", given)
    assert (answer.status_code, "is now “hand”" in answer.text) == (409, True)


def test_runs_that_leave_out_differently_are_told_apart(images, irma, as_user, developer):
    ids = [
        irma("evaluate", "--experiment=euclidean", f"--leave-out={what}")["id"]
        for what in ("patient", "image")
    ]
    client = as_user(developer)
    assert client.get("/evaluation/").text.count("other images vote") == 1
    page = client.get("/evaluation/compare/", {"run": ids})
    assert "does not show that one network is better" in page.text
    differences = page.context["differences"]
    assert differences == [("Left out", "the sample's patient", "the sample's image")]


def test_a_run_of_a_replaced_experiment_is_marked(images, irma, as_user, developer):
    save_experiment("mine", experiments()["euclidean"], {}, developer)
    irma("evaluate", "--experiment=mine", "--set=classifier=knn")
    assert "changed since" not in as_user(developer).get("/evaluation/").text
    save_experiment("mine", experiments()["euclidean"], {"size": 8}, developer)
    assert "changed since" in as_user(developer).get("/evaluation/").text


def test_a_grid_is_picked_and_its_replaced_winner_is_no_winner(
    images, page, live_server, developer
):
    log_in(page, live_server.url, developer)
    page.goto(f"{live_server.url}/evaluation/optimisation/?experiment=euclidean")
    page.get_by_label("Search over").select_option("classifier")
    page.get_by_label("knn", exact=True).check()
    expect(page.locator("option[value='classifier.k']").first).to_be_attached()
    expect(page.get_by_label("knn", exact=True)).to_be_focused()
    page.get_by_label("Search over").select_option("classifier.k")
    expect(page.locator(".picked").first).to_contain_text("from 1 to 1000.")
    page.get_by_label("classifier.k", exact=True).fill("1, 3")
    page.reload()
    expect(page.get_by_label("classifier.k", exact=True)).to_have_value("1,3")
    with page.expect_navigation():
        page.get_by_role("button", name="Optimise").click()
    run_now(Optimisation.objects.get().job)
    page.get_by_label("Name for the experiment").fill("won")
    assert len(Optimisation.objects.get().result["points"]) == 3
    page.get_by_role("button", name="Save the winner").click()
    expect(page.locator(".notice.success")).to_contain_text("The winner is saved as won")
    save_experiment("won", find("won").network, {"icon.size": 5}, developer)
    page.reload()
    expect(page.locator("main")).to_contain_text("has been changed or deleted since")
    expect(page.locator(".notice.success")).to_have_count(0)


@pytest.mark.parametrize("name", ["icons", "clef-baseline"])
@pytest.mark.parametrize("methods", ["knn,kernel_density", "kernel_density,knn"])
def test_a_parameter_of_one_method_is_tried_with_that_method_alone(name, methods):
    network = experiments()[name]
    grid = read_grid(network, ["k=1,3", f"classifier={methods}"], "", 100)
    points = sorted((point["classifier"], point.get("k", 0)) for point in grid.points())
    assert (len(grid), points) == (3, [("kernel_density", 0), ("knn", 1), ("knn", 3)])
    assert all(Plan.of(network.bind(point)) for point in grid.points())


def test_the_weight_of_an_unconnected_input_is_not_offered():
    keys = [each["key"] for each in describe_settings(experiments()["best"])]
    assert [key for key in keys if key.startswith("distance.")] == [
        "distance.first_weight",
        "distance.second_weight",
    ]


def test_the_next_form_starts_from_the_last_collection(images, irma, as_user, developer):
    fill(Collection.objects.create(name="other"), range(20, 23), ["chest", "skull"])
    client = as_user(developer)
    client.post("/evaluation/", {"collection": "other", "experiment": "euclidean"})
    for address, name in (
        ("", "other"),
        ("optimisation/", "other"),
        ("?collection=default", "default"),
    ):
        assert client.get(f"/evaluation/{address}").context["form"]["collection"].value() == name


def test_the_list_shows_a_run_as_it_ends_and_its_report_leads_to_a_comparison(
    images, irma, page, live_server, developer
):
    first = irma("evaluate", "--experiment=euclidean")["id"]
    log_in(page, live_server.url, developer)
    page.goto(f"{live_server.url}/evaluation/?experiment=euclidean&set=size=8")
    with page.expect_navigation():
        page.get_by_role("button", name="Evaluate").click()
    page.goto(f"{live_server.url}/evaluation/")
    page.get_by_label(f"Compare run {first}").check()
    run_now((second := Run.objects.first()).job)
    expect(page.get_by_label(f"Compare run {second.pk}")).to_be_visible()
    expect(page.get_by_label(f"Compare run {first}")).to_be_checked()
    page.get_by_role("link", name="size=8").click()
    page.get_by_text("Compare with").click()
    page.get_by_role("link", name=f"Run {first}: euclidean").click()
    expect(page.locator(".differences")).to_contain_text("size=8")


def test_every_offered_setting_is_accepted_with_its_present_value():
    network = experiments()["icons"]
    offered = {each["key"]: each for each in describe_settings(network)}
    assert "knn" in offered["classifier"]["choices"]
    same = network.bind({key: str(each["value"]) for key, each in offered.items()})
    assert Plan.of(same).key == Plan.of(network).key


@pytest.mark.parametrize("text", ["k = 5 size=8", "k =5,size= 8", " k=5 , size  =  8, "])
def test_blanks_beside_the_equals_sign_are_accepted(text):
    given = RunOptions.base_fields["set"].clean(text)
    assert read_parameters(given) == {"k": "5", "size": "8"}
