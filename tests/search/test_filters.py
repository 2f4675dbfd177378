import pytest

from features.engine.network import Network
from features.experiments import experiments
from retrieval.archive.changes import changing
from retrieval.archive.findings import Statement, insert_findings
from retrieval.archive.identity import pseudonym
from retrieval.archive.labels import Given, set_labels
from retrieval.archive.models import Image, Source
from retrieval.pipeline.experiments import save_experiment
from retrieval.search.forms import FILTER_OPTIONS
from retrieval.search.management.commands.query import Command
from retrieval.search.models import Query
from retrieval.search.queries import OptionsSerializer
from tests.archive_fixtures import prepared
from tests.ingest.archives import dcm
from tests.search.conftest import ids, scores, upload


@pytest.fixture
def change(collection):
    """``change("skull-0", notes=...)`` alters an image as an import would, and gives its id."""

    def one(name, finding="", **fields):
        pk = collection.images.get(path=f"{name}.png").pk
        with changing(collection) as touched:
            Image.objects.filter(pk=pk).update(**fields)
            if finding:
                insert_findings(collection, {pk: [Statement(finding, True)]})
            touched.add(pk)
        return pk

    return one


def test_a_category_narrows_the_neighbours_and_never_the_posteriors(ask, collection):
    skulls = set(collection.images.filter(path__startswith="skull").values_list("pk", flat=True))
    whole, narrowed = ask.query(k=24), ask.query(category="skull")
    assert scores(narrowed) == {pk: score for pk, score in scores(whole).items() if pk in skulls}
    assert narrowed["posteriors"] == whole["posteriors"]


def test_predicted_labels_count_only_against_a_threshold(ask, collection, change):
    sure, split, unlikely = (change(f"spine-{seed}") for seed in range(3))
    parts = [Given(text, Source.PREDICTED, 0.2) for text in ("arm/hand", "arm/elbow")]
    set_labels(collection, {sure: [Given("arm/hand")], split: parts, unlikely: parts[:1]})
    assert ids(ask.query(category="arm")) == [sure]
    assert set(ids(ask.query(category="arm", above=0.3))) == {sure, split}


def test_a_view_comes_from_the_header_or_the_code(ask, collection, change):
    headed = change("limbs-0", metadata={"view": "LL"})
    set_labels(collection, {headed: []})
    found = ask.query(view="lateral", k=24)["neighbours"]
    assert {n["labels"][0][5] for n in found if n["labels"]} == {"2"}
    assert [n["id"] for n in found if not n["labels"]] == [headed]


def test_findings_and_words_ignore_case_and_follow_changes(ask, change):
    first = change("skull-0", "Fracture", notes="Altes Ödem, 50% links (a+b)")
    change("skull-1", "fracture dislocation", notes="links")
    assert ids(ask.query(finding="fracture")) == ids(ask.query(words="LINKS ödem")) == [first]
    assert ids(ask.query(words="%")) == ids(ask.query(words="(a+b)")) == [first]
    second = change("spine-0", "FRACTURE", notes="ödem links")
    change("skull-0", notes="")
    assert set(ids(ask.query(finding="fracture"))) == {first, second}
    assert ids(ask.query(words="LINKS ödem")) == [second]


def test_a_patients_own_studies_come_newest_first(ask, change):
    def film():
        return upload(data=dcm(1, PatientID="4711", IssuerOfPatientID="north"))

    patient = pseudonym("north|4711")
    dates = {"chest-0": "2019-03-01", "skull-0": "2021-01-05", "spine-0": "2020-07-09"}
    own = [change(name, patient=patient, metadata={"study_date": d}) for name, d in dates.items()]
    same = ask.query(film(), patient="same", k=2)["neighbours"]
    assert [(n["id"], n["study_date"]) for n in same] == [
        (own[1], "2021-01-05"),
        (own[2], "2020-07-09"),
    ]
    others = ids(ask.query(film(), patient="other", k=24))
    assert (len(others), set(others) & set(own)) == (21, set())
    assert set(Query.objects.values_list("patient", flat=True)) == {patient}


def test_filters_and_ratings_reach_past_a_shortlist(ask, collection, radiologist):
    network = experiments()["icons"].as_dict()
    nodes = network["nodes"] | {
        "shortlist": network["nodes"]["shortlist"] | {"keep": 4, "above": 4}
    }
    row = save_experiment("short", Network(**network | {"nodes": nodes}), {}, radiologist)
    row.published = True
    row.save()
    prepared(collection, "short")
    short, narrowed = (ask.query(experiment="short", k=3, category=c) for c in ("", "skull"))
    assert ids(narrowed) == ids(ask.query(k=3, category="skull"))
    assert narrowed["posteriors"] == short["posteriors"]
    assert len(ids(ask.again(short, k=20))) == 20
    assert ids(ask.rate(short, {ids(narrowed)[0]: 1}))[0] == ids(narrowed)[0]


@pytest.mark.parametrize("name", FILTER_OPTIONS)
def test_a_filter_reaches_the_page_the_api_and_the_command(name, as_user, radiologist, change):
    image = change("skull-0", patient=pseudonym("north|4711"))
    panel = {"tool": "filters", "result": f"/?image={image}"}
    assert f'name="{name}"' in as_user(radiologist).get("/queries/tool/", panel).text
    assert name in OptionsSerializer().fields
    assert f"--{name}" in Command().create_parser("irma", "query").format_help()
