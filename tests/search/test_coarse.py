"""An upload in JPEG 2000 is decoded coarsely, and is still known for what it is."""

from functools import cache

import numpy as np
import pytest
from django.urls import reverse
from PIL import Image
from pydicom import uid

from features.phantoms import phantom
from retrieval.archive.deletion import erase_images
from retrieval.search.models import Query
from tests.archive_fixtures import add_file, prepared
from tests.features.imaging.files import compressed, dicom
from tests.search.conftest import upload


@cache
def film(seed):
    small = Image.fromarray(phantom("chest", seed, side=192).pixels)
    return np.asarray(small.resize((900, 1100), Image.Resampling.BICUBIC)).astype("u2") * 16


@cache
def j2k(seed=60, instance="1.2.3", turn=0):
    stored = np.ascontiguousarray(np.rot90(film(seed), turn))
    return compressed(uid.JPEG2000Lossless, stored, BitsStored=12, SOPInstanceUID=instance)


def copies(answer):
    return [neighbour["id"] for neighbour in answer["neighbours"] if neighbour["same_image"]]


def archived(collection, data):
    image = add_file(collection, data)
    prepared(collection)
    return image


def test_its_copy_is_known_by_file_instance_or_look(ask, collection):
    image = archived(collection, j2k())
    for data in j2k(), j2k() + bytes(8), j2k(instance="1.2.4"), j2k(instance="1.2.4", turn=1):
        answer = ask.query(upload(data=data))
        assert Query.objects.get(pk=answer["id"]).coarse
        assert copies(answer) == copies(ask.again(answer)) == [image.pk]
    for instance in "1.2.3", "1.2.4":
        assert copies(ask.query(upload(data=j2k(62, instance)))) == []


@pytest.mark.parametrize("instance", ["1.2.3", "1.2.4"])
def test_a_later_import_is_its_copy_and_takes_it_along(ask, collection, instance):
    answer, other = (ask.query(upload(data=data)) for data in (j2k(), j2k(62, "1.2.5")))
    image = archived(collection, dicom(film(60), BitsStored=12, SOPInstanceUID=instance))
    if instance != "1.2.3":
        assert copies(ask.again(answer)) == [image.pk]
    erase_images(collection.images.filter(pk=image.pk), None)
    assert [query.pk for query in Query.objects.all()] == [other["id"]]


def test_the_viewer_gets_every_pixel(ask, collection, as_user, radiologist):
    archived(collection, dicom(film(60), BitsStored=12))
    url = reverse("query-pixels", args=[ask.query(upload(data=j2k()))["id"]])
    client = as_user(radiologist)
    assert len(client.post(url, {"image": upload(data=j2k())}).getvalue()) >= film(60).nbytes
    assert client.post(url, {"image": upload(data=j2k(62))}).status_code == 404
