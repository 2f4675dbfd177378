"""Small collections of phantoms, made without the import's detours."""

import hashlib
from copy import deepcopy
from functools import cache
from itertools import product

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

_described = {}


@cache
def phantom_file(region, seed):
    """A PNG file's bytes and its IRMA code. Even and odd seeds give a region's two views."""
    drawn = phantom(region, seed, side=96)
    return png(drawn.pixels), drawn.code


def add_file(collection, data, labels=(), path="image.png", **fields):
    """Stores one file with the default experiment's features, and returns its image."""
    intake = Intake(collection)
    return _store(intake, [(_describe(intake, data), data, labels, path)], **fields)[0]


def fill(collection, seeds=range(4), regions=REGIONS):
    """Adds a phantom with its code for each region and seed. Each is described only once."""
    intake, files = Intake(collection), []
    for region, seed in product(regions, seeds):
        data, code = phantom_file(region, seed)
        if (key := (region, seed, intake.plan.key, *intake.plan.stored)) not in _described:
            _described[key] = _describe(intake, data)
        files.append((deepcopy(_described[key]), data, [code], f"{region}-{seed}.png"))
    return _store(intake, files)


def _describe(intake, data):
    return describe_file(data, intake.plan, max_pixels=10**8, modalities=PROJECTION_MODALITIES)


def _store(intake, files, **fields):
    new = []
    for found, data, labels, path in files:
        checksum = hashlib.sha256(data).hexdigest()
        image = stage(found.radiograph, path, data, checksum, found.thumbnail)
        vars(image).update(fields)
        new.append(NewImage(image, [Given(text) for text in labels]))
    images = [image for image, _ in add_images(intake.collection, new)]
    intake.save(
        (image.pk, found.features) for image, (found, *_) in zip(images, files, strict=True)
    )
    return images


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
