import io

import numpy as np
import pytest

from features.codes import Level
from features.descriptors.icons import scale
from features.engine.contexts import ROOT_CONTEXT
from features.engine.network import Network
from features.engine.plan import Plan
from retrieval.archive.decoding import decode_original
from retrieval.archive.images import set_held
from retrieval.archive.models import Collection
from retrieval.pipeline.contexts import context_id
from retrieval.pipeline.experiments import find
from retrieval.pipeline.models import Feature, Fit, ResultMatrix
from tests.workbench.helpers import PCA, irma, key_of, save


@pytest.fixture
def image(collection):
    return collection.images.earliest("pk")


@pytest.fixture
def client(as_user, developer):
    return as_user(developer)


def sheet(client, url):
    return client.get(url, follow=True).context["sheet"]


def downloaded(client, url):
    return np.load(io.BytesIO(client.get(url).getvalue()))


def names(entries):
    return [entry.context.name for entry in entries]


def test_feature_id_opens_the_feature_between_its_inputs_and_what_was_derived(image, client):
    row = image.features.get(context__method="stretch")
    shown = sheet(client, f"/features/?feature={row.pk}")
    assert (shown.created, shown.context.version) == (row.created, 1)
    assert names(shown.inputs) == ["scale(trim(ROOT), 32x32)"]
    assert "sobel(stretch(scale(trim(ROOT), 32x32)))" in names(shown.derived)
    assert "aspect(trim(ROOT))" not in names(shown.derived)
    assert sheet(client, shown.inputs[0].url).context.settings["size"] == 32
    assert client.get("/features/?feature=x").status_code == 404


def test_bulky_feature_is_recomputed_until_its_version_is_gone(image, client, new_version):
    irma("run_experiment", "tamura")
    url = f"/features/images/{image.pk}/{key_of('scale(ROOT, 256')}/"
    shown = sheet(client, url)
    expected = scale(decode_original(image).pixels, size=256)
    assert shown.id is None
    assert (downloaded(client, shown.downloads["scale.npy"]) == expected).all()
    new_version("scale")
    lost = sheet(client, url)
    assert "not reproducible. Version 1 of scale is gone" in lost.problem
    assert sheet(client, lost.derived[0].url).view.panels


def test_only_admins_download_what_is_as_large_as_the_picture(image, client, admin, as_user):
    network = Network({"node": {"method": "stretch", "picture": "ROOT"}}, {})
    context_id(stretched := Plan.upto(network, ["node"]).contexts({})["node"])
    for key in (ROOT_CONTEXT.key, stretched.key):
        url = f"/features/images/{image.pk}/{key}"
        assert sheet(client, f"{url}/").downloads == {}
        assert client.get(f"{url}.npy").status_code == 403
        assert downloaded(as_user(admin), f"{url}.npy").shape == (image.height, image.width)


def test_fit_shows_its_components_until_a_member_is_held(image, client, developer, admin, as_user):
    save("axes", PCA, developer)
    irma("run_experiment", "axes")
    url = f"/features/fits/{Fit.objects.get(context__method='pca').pk}/"
    shown = sheet(client, url)
    assert [panel.pixels.shape for panel in shown.view.panels] == [(32, 32)] * 5
    assert downloaded(client, shown.downloads["components.npy"]).shape == (4, 32, 32)
    set_held(image, True)
    assert sheet(client, url).view.panels == []
    assert client.get(shown.downloads["mean.npy"]).status_code == 403
    assert len(sheet(as_user(admin), url).view.panels) == 5


def test_matrix_shows_rows_without_held_images(image, client):
    irma("evaluate", "--experiment", "euclidean")
    set_held(image, True)
    shown = sheet(client, f"/features/matrices/{ResultMatrix.objects.first().pk}/")
    assert shown.view.facts == {"samples": "23", "references": "23"}
    assert image.pk not in [pk for strip in shown.strips for pk, _ in strip.images]


def test_every_node_of_a_query_has_a_page_and_agrees_with_the_result(image, client):
    result = client.get("/", {"image": image.pk}).context
    shown = sheet(client, f"/features/query/?result=/%3Fimage={image.pk}")
    ranked = downloaded(client, *shown.downloads.values())
    assert ranked["image"].tolist() == [n.card.id for n in result["result"].neighbours[1:]]
    pages = {key: sheet(client, url) for key, url in shown.urls.items()}
    assert {key: page.context.key for key, page in pages.items()} == {k: k for k in shown.lineage}
    [last] = [page for page in pages.values() if page.context.type == "posteriors"]
    best = downloaded(client, *last.downloads.values())["probability"].max()
    assert best == pytest.approx(result["bars"][0].probability)


def test_api_walks_from_a_feature_back_to_root(image, developer, api):
    client, walked = api(developer), []
    url = f"/api/v1/features/{image.features.get(context__method='sobel').pk}/"
    while url:
        feature = client.get(url).json()
        walked.append(feature["context"]["method"])
        url = feature["inputs"] and feature["inputs"][0]["url"]
    assert walked == ["sobel", "stretch", "scale", "trim", "ROOT"]
    assert client.get("/api/v1/features/contexts/").json()[0]["name"] == "trim(ROOT)"


@pytest.mark.parametrize("hidden", ["collection", "image"])
def test_outsider_finds_nothing(image, client, hidden):
    irma("evaluate", "--experiment", "euclidean")
    key, row = key_of("sobel("), Feature.objects.filter(image=image).first()
    urls = [
        *(f"/features/{row.pk}/", f"/api/v1/features/{row.pk}/"),
        *(f"/features/images/{image.pk}/{key}{end}" for end in ("/", ".npy")),
        *(
            f"/features/pictures/{key}?image={image.pk}",
            f"/features/query/?result=/%3Fimage={image.pk}",
        ),
    ]
    if hidden == "collection":
        urls += [f"/features/fits/{Fit.objects.first().pk}/"]
        urls += [f"/features/matrices/{ResultMatrix.objects.first().pk}/"]
    assert {client.get(url).status_code for url in urls} == {200}
    set_held(image, True) if hidden == "image" else Collection.objects.update(open=False)
    assert {client.get(url).status_code for url in urls} == {404}


def test_listed_fits_are_those_of_the_whole_labels(collection, client):
    salts = collection.preparations.get(plan=find("icons").plan.key).salts[Level.LABEL]
    in_use = Fit.objects.filter(context__salt__in=salts.values())
    shelf = client.get("/features/").context["shelves"][0]
    listed = {holding.url for _, holding in shelf.columns["Fits"]}
    assert listed == {f"/features/fits/{fit.pk}/" for fit in in_use}
