"""Small collections of phantoms, made without the import's detours."""

import hashlib
import shutil
from copy import deepcopy
from functools import cache
from itertools import product

import pytest
from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, transaction

from features.imaging import PROJECTION_MODALITIES
from features.imaging.pictures import png
from features.intake import describe_file
from features.phantoms import REGIONS, phantom
from retrieval.archive.images import NewImage, add_images, stage
from retrieval.archive.labels import Given
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import find, wanted_default
from retrieval.pipeline.intake import Intake
from retrieval.pipeline.preparation import prepare

_described, _snapshots = {}, {}


@cache
def phantom_file(region, seed):
    """A PNG file's bytes and its IRMA code. Even and odd seeds give a region's two views."""
    drawn = phantom(region, seed, side=96)
    return png(drawn.pixels), drawn.code


def add_file(collection, data, labels=(), path="image.png", **fields):
    """Stores one file with the default experiment's features, and returns its image."""
    intake = Intake(collection)
    return _store(intake, [(_describe(intake, data), data, labels, path)], **fields)[0]


def add_files(collection, contents, labels=()):
    """Like ``add_file`` for each, but in one batch. Each is described only once."""
    intake = Intake(collection)
    return _store(intake, [(_recall(intake, data), data, labels, "image.png") for data in contents])


def fill(collection, seeds=range(4), regions=REGIONS):
    """Adds a phantom with its code for each region and seed. Each is described only once."""
    intake, files = Intake(collection), []
    for region, seed in product(regions, seeds):
        data, code = phantom_file(region, seed)
        files.append((_recall(intake, data), data, [code], f"{region}-{seed}.png"))
    return _store(intake, files)


def _recall(intake, data):
    if (key := (data, intake.plan.key, *intake.plan.stored)) not in _described:
        _described[key] = _describe(intake, data)
    return deepcopy(_described[key])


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
def collection(empty, data_folder, tmp_path_factory):
    """The collection `default` with 24 phantoms, two of each code, prepared for `icons`.

    Where the archive is still blank, it is copied from the first test that made it.
    """
    blank = not any(model.objects.exists() for model in _tables())
    key = wanted_default(empty).plan.key, find("icons").plan.key
    if blank and key in _snapshots:
        return _snapshots[key].restore(empty, data_folder)
    fill(empty)
    prepared(empty)
    if blank:
        _snapshots[key] = Snapshot(empty, data_folder, tmp_path_factory.mktemp("snapshot"))
    return empty


def _tables():
    """All that filling and preparing a collection writes to."""
    models = [m for app in ("archive", "pipeline") for m in apps.get_app_config(app).get_models()]
    return [model for model in models if model is not Collection]


class Snapshot:
    def __init__(self, collection, data_folder, folder):
        self.revision, self.folder = collection.revision, folder
        self.rows = {model: list(model.objects.values()) for model in _tables()}
        for name in "files", "index":
            shutil.copytree(data_folder / name, folder / name)

    def restore(self, collection, data_folder):
        shutil.copytree(self.folder, data_folder, dirs_exist_ok=True)
        with transaction.atomic(), connection.cursor() as cursor:
            for model, rows in self.rows.items():
                home = {"collection_id": collection.pk} if hasattr(model, "collection_id") else {}
                model.objects.bulk_create(model(**row | home) for row in rows)
            for statement in connection.ops.sequence_reset_sql(no_style(), self.rows):
                cursor.execute(statement)
        collection.revision = self.revision
        collection.save(update_fields=["revision"])
        return collection
