import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from features.descriptors.icons import scale
from features.engine.types import FeatureType
from retrieval.archive.decoding import decode_original
from retrieval.pipeline.models import Feature
from tests.archive_fixtures import fill
from tests.workbench.networks import figure_2, lda


@pytest.fixture
def show(as_user, developer, empty):
    def ask(definition, node):
        body = {"definition": definition, "node": node, "image": empty.images.earliest("pk").pk}
        return as_user(developer).post("/networks/preview/", body, "application/json")

    return ask


def test_picture_is_the_nodes_output_though_the_rest_is_unfinished(show, empty):
    [image] = fill(empty, [0], ["chest"])
    page = show(figure_2(scaled={"size": 16}, distance={"query": ""}), "scaled").text
    shown = Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', page)[1])))
    np.testing.assert_array_equal(shown, scale(decode_original(image).pixels, size=16))
    assert "needs other images" in show(figure_2(), "distance").text
    assert "query is not connected" in show(figure_2(distance={"query": ""}), "distance").text
    failing = figure_2(edges={"method": "canny", "picture": "scaled", "low": 1})
    assert "edges: low (1) must not be above high" in show(failing, "edges").text


def test_fits_and_distances_use_other_images_and_store_nothing(show, empty):
    query, _, alike, *_ = fill(empty, range(4), ["chest", "skull"])
    stored = Feature.objects.count()
    assert "component 3" in show(lda(), "lda").text
    page = show(lda(), "d").text
    neighbours = [int(pk) for pk in re.findall(r'alt="Image (\d+)', page)]
    assert neighbours[0] == alike.pk
    assert query.pk not in neighbours
    assert "sample of 7 other images" in page
    assert Feature.objects.count() == stored


def test_synergetic_prototypes_are_not_taken_for_those_of_the_regions(show, empty):
    fill(empty, range(2), ["chest", "skull"])
    assert (
        "adjoints" in show(figure_2(p={"method": "prototypes", "vectors": "histogram"}), "p").text
    )
    with pytest.raises(ValueError, match="another feature type named prototypes"):
        FeatureType("prototypes", "A package's own.")


def test_fit_that_would_take_gigabytes_is_refused(show, empty):
    fill(empty, range(2), ["chest"])
    definition = figure_2(scaled={"size": 257}, axes={"method": "pca", "vectors": "scaled"})
    assert "axes: A fit takes features of up to 65,536 values" in show(definition, "axes").text


def test_closed_collection_is_not_previewed(show, empty):
    fill(empty, [0], ["chest"])
    empty.open = False
    empty.save()
    assert show(figure_2(), "ROOT").status_code == 404
