"""Small collections of phantoms, made without the import's detours."""

import hashlib
from functools import cache

import pytest

from features.imaging import PROJECTION_MODALITIES
from features.imaging.pictures import png
from features.intake import describe_file
from features.phantoms import REGIONS, phantom
from retrieval.archive.images import NewImage, add_images, stage
from retrieval.archive.labels import Given
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import find
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.preparation import prepare


@cache
def phantom_file(region, seed):
    """A PNG file's bytes and its IRMA code. Even and odd seeds give a region's two views."""
    drawn = phantom(region, seed, side=96)
    return png(drawn.pixels), drawn.code


def add_file(collection, data, labels=(), path="image.png", **fields):
    """Stores one file with the default experiment's features, and returns its image."""
    intake = Intake(collection)
    found = describe_file(data, intake.plan, max_pixels=10**8, modalities=PROJECTION_MODALITIES)
    image = stage(found.radiograph, path, data, hashlib.sha256(data).hexdigest(), found.thumbnail)
    vars(image).update(fields)
    [(image, _)] = add_images(collection, [NewImage(image, [Given(text) for text in labels])])
    intake.save([(image.pk, found.features)])
    return image


def fill(collection, seeds=range(4), regions=REGIONS):
    """Adds a phantom with its code for each region and seed."""
    files = {f"{r}-{seed}.png": phantom_file(r, seed) for r in regions for seed in seeds}
    return [add_file(collection, data, [code], path) for path, (data, code) in files.items()]


def prepared(collection, experiment="icons"):
    prepare(collection, find(experiment).plan)
    return collection


@pytest.fixture
def empty(db):
    """The collection `default`, without images."""
    return Collection.objects.create(name="default")


@pytest.fixture
def collection(empty):
    """The collection `default` with 24 phantoms, two of each code, prepared for `icons`."""
    fill(empty)
    return prepared(empty)
