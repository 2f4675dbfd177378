import io
import re

import numpy as np
import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from PIL import Image as Pillow

from features.engine.executor import Model, extract
from features.imaging import read_radiograph
from retrieval.archive import files
from retrieval.archive.images import release, set_held
from retrieval.archive.models import Collection, Image
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.experiments import find
from retrieval.pipeline.index import Index
from retrieval.pipeline.redraw import set_mirrored
from retrieval.pipeline.roster import numbers
from retrieval.search.viewer.masks import set_masks
from tests.archive_fixtures import add_file, phantom_file, prepared

DATA = phantom_file("chest", 0)[0]
TOP_HALF = [0, 0, 1, 0.5]


@pytest.fixture
def image(collection):
    return Image.objects.get(path="chest-0.png")


def search(client, data):
    upload = {"image": SimpleUploadedFile("q.png", data)}
    return client.post("/api/v1/queries/?k=30", upload).json()["neighbours"]


def test_mask_replaces_every_derived_picture(image, admin, api, as_user):
    old = image.digest
    answer = api(admin).put(f"/api/v1/images/{image.pk}/masks/", {"masks": [TOP_HALF]}, "json")
    seen = Image.objects.get(pk=image.pk).version
    assert answer.json() == {"masks": [TOP_HALF], "held": False, "seen": seen}

    for name in ("thumbnail", "picture"):
        sent = as_user(admin).get(reverse(name, args=[image.pk])).content
        pixels = np.asarray(Pillow.open(io.BytesIO(sent)))
        assert (pixels[: len(pixels) // 3].max(), pixels.max() > 100) == (0, True)
    assert not default_storage.exists(files.thumbnail_name(old))
    assert not any(numbers([old])[0] in index.map().keys for index in Index.all().values())
    assert files.read(files.original_name(image.checksum)) == DATA

    prepared(image.collection, "euclidean")
    masked = {"ROOT": read_radiograph(DATA, masks=[TOP_HALF]).pixels}
    for experiment, step in (("icons", "gradients"), ("euclidean", "icon")):
        plan = find(experiment).plan
        stored = image.features.get(context__key=Model(plan).contexts[step].key).value
        assert (unpack(stored) == extract(plan, [step], masked)[step]).all()


def test_grids_ask_for_a_masked_picture_at_a_new_address(image, admin, as_user):
    set_masks(image, [TOP_HALF])
    source = f"{reverse('thumbnail', args=[image.pk])}?v={image.digest[:8]}"
    for page in "/archive/", f"/?image={image.pk + 1}&k=100":
        assert source in as_user(admin).get(page, follow=True).text


@pytest.mark.parametrize("name", ["thumbnail", "picture", "image-pixels"])
def test_a_picture_is_cached_only_under_its_own_version(empty, admin, as_user, name):
    image, client = add_file(empty, DATA), as_user(admin)
    former = image.version
    set_masks(image, [TOP_HALF])
    for version, seconds in (image.version, 600), (former, 0), ("", 0):
        answer = client.get(reverse(name, args=[image.pk]), {"v": version})
        assert answer["Cache-Control"] == f"private, max-age={seconds}"


def test_original_is_still_recognised_by_a_query_and_an_import(image, admin, api):
    set_masks(image, [TOP_HALF])
    assert [n["id"] for n in search(api(admin), DATA) if n["same_image"]] == [image.pk]
    assert add_file(image.collection, DATA).pk == image.pk
    release([Image(checksum=image.checksum, digest=image.unmasked)])
    assert default_storage.exists(files.original_name(image.checksum))
    assert add_file(Collection.objects.create(name="other"), DATA).held


def test_masks_reach_copies_in_other_collections_and_can_be_taken_off(image, admin, api):
    copy, query = add_file(Collection.objects.create(name="other"), DATA), phantom_file("chest", 8)
    before = search(api(admin), query[0])
    set_masks(image, [TOP_HALF])
    assert Image.objects.get(pk=copy.pk).digest == image.digest != copy.digest
    set_masks(image, [])
    assert (image.digest, image.unmasked) == (copy.digest, "")
    assert search(api(admin), query[0]) == before


@pytest.mark.parametrize("box", [[0.5, 0, 0.4, 1], [0, 0, 2, 1], [0, 0, 1], ["nan", 0, 1, 1]])
def test_bad_box_changes_nothing(empty, admin, api, box):
    image = add_file(empty, DATA)
    answer = api(admin).put(f"/api/v1/images/{image.pk}/masks/", {"masks": [box]}, "json")
    assert (answer.status_code, Image.objects.get().digest) == (400, image.digest)


@pytest.mark.parametrize(
    "change", [lambda image: set_masks(image, [TOP_HALF]), lambda image: set_mirrored(image, True)]
)
def test_boxes_drawn_on_an_earlier_picture_neither_mask_nor_release(
    empty, admin, as_user, api, change
):
    image, client = add_file(empty, DATA), as_user(admin)
    set_held(image, True)
    page, address = reverse("image-masks", args=[image.pk]), f"/api/v1/images/{image.pk}/masks/"
    form = {"left": 0, "top": 80, "right": 30, "bottom": 100, "release": "on"}
    stale = {"seen": re.findall(r'name="seen" value="(\w+)"', client.get(page).text)[0]}
    change(image)
    before = api(admin).get(address).json()
    assert client.post(page, form | stale).status_code == 409
    assert api(admin).put(address, {"masks": [], "held": False} | stale, "json").status_code == 409
    assert api(admin).get(address).json() == before

    for _ in ("click", "second click"):
        assert client.post(page, form | {"seen": before["seen"]}).status_code == 302
    assert Image.objects.values_list("masks", "held").get() == ([[0, 0.8, 0.3, 1]], False)
