import base64
import io
import re

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from PIL import Image

from features.descriptors.borders import trim
from features.descriptors.icons import scale
from features.imaging import read_reduced
from retrieval.pipeline.encoding import unpack
from tests.archive_fixtures import fill, phantom_file
from tests.workbench.helpers import irma, key_of

ICON = "scale(trim(ROOT), 32x32)"


@pytest.fixture
def client(collection, as_user, developer):
    return as_user(developer)


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def inline(page):
    """Each switched thumbnail's file, by the image whose feature it links to."""
    found = re.findall(r'href="/features/images/(\d+)/[^>]*>\s*<img[^>]*base64,([^"]*)', page.text)
    return {int(pk): base64.b64decode(data) for pk, data in found}


def test_thumbnails_become_the_features_and_link_to_them(collection, client):
    shown = inline(client.get("/archive/", {"context": key_of(ICON)}))
    for image in collection.images.all():
        stored = unpack(bytes(image.features.get(context__name=ICON).value))
        assert (pixels(shown[image.pk]) == stored).all()


def test_queries_do_not_grow_with_the_thumbnails(collection, client):
    irma("run_experiment", "tamura")

    def cost(name):
        client.get(url := f"/archive/?context={key_of(name)}")
        with CaptureQueriesContext(connection) as queries:
            return len(inline(client.get(url))), len(queries)

    few = [cost(name)[1] for name in (ICON, "scale(ROOT, 256")]
    fill(collection, seeds=range(4, 6))
    assert [cost(name) for name in (ICON, "scale(ROOT, 256")] == [(36, count) for count in few]


def test_upload_is_switched_too_and_the_experiments_contexts_come_first(client):
    irma("run_experiment", "tamura")
    data, key = phantom_file("chest", 9)[0], key_of(ICON)
    upload = {"image": SimpleUploadedFile("a.png", data)}
    page = client.post(f"/?experiment=tamura&context={key}", upload, follow=True)
    offered = re.findall(r'<option value="\w{32}"[^>]*>([^<]*)', page.text)
    assert offered[:2] == ["scale(ROOT, 256x256)", "tamura(scale(ROOT, 256x256))"]
    assert len(inline(page)) == 24
    source = re.search(r'id="example"[^>]*src="([^"]*)"', page.text)[1].replace("&amp;", "&")
    picture = trim(read_reduced(data).pixels)
    assert (pixels(client.get(source).content) == scale(picture)).all()
    turned = client.get(source.replace("turn=0", "turn=1"))
    assert (pixels(turned.content) == scale(np.rot90(picture))).all()


def test_report_is_switched(client):
    run = irma("evaluate", "--experiment", "euclidean")["id"]
    page = client.get(f"/evaluation/{run}/samples/", {"context": key_of(ICON)})
    assert inline(page)
    assert "thumbnail.jpg" not in page.text
    tabs = re.search(r'(?s)aria-label="This run">.*?</nav>', page.text)[0]
    assert tabs.count(f"context={key_of(ICON)}") == tabs.count("<a ") == 4


def test_every_link_of_a_report_keeps_the_context(client):
    run = irma("evaluate", "--experiment", "euclidean")["id"]
    page = client.get(f"/evaluation/{run}/", {"context": key_of(ICON)})
    links = re.findall(r'href="([^"]*(?:/samples/|fold=)[^"]*)"', page.text)
    assert all(any(f"{part}=" in link for link in links) for part in ("true", "bin", "only"))
    assert all(f"context={key_of(ICON)}" in link for link in links)


def test_lost_feature_says_why(client, new_version):
    irma("run_experiment", "tamura")
    new_version("scale")
    page = client.get("/archive/", {"context": key_of("scale(ROOT, 256")})
    assert page.text.count('title="Version 1 of scale is gone') == 24


def test_radiologists_and_unknown_contexts_get_the_radiographs(client, radiologist, as_user):
    plain = as_user(radiologist).get("/archive/", {"context": key_of(ICON)})
    unknown = client.get("/archive/", {"context": '"><b>'})
    assert [page.text.count("thumbnail.jpg") for page in (plain, unknown)] == [24, 24]
    assert "Show as" not in plain.text
    assert "no such context" in unknown.text
