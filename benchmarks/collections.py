"""Collections of any size. Importing this module sets Django up on a scratch data folder."""

import csv
import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow

from benchmarks.installation import install
from benchmarks.measure import datasets, picture
from features.engine.types import Picture
from features.imaging.pictures import png
from features.intake import Described
from features.parallel import cores
from features.phantoms import REGIONS, phantom

install()

from django.db import connection, transaction  # noqa: E402

from retrieval.archive.changes import changing  # noqa: E402
from retrieval.archive.images import NewImage, add_images, stage  # noqa: E402
from retrieval.archive.labels import Given  # noqa: E402
from retrieval.archive.models import Collection, Image, Label  # noqa: E402
from retrieval.pipeline import contexts, encoding  # noqa: E402
from retrieval.pipeline.experiments import find, wanted_default  # noqa: E402
from retrieval.pipeline.intake import Intake  # noqa: E402
from retrieval.pipeline.models import Feature  # noqa: E402
from retrieval.pipeline.preparation import prepare  # noqa: E402
from retrieval.pipeline.roster import numbers  # noqa: E402
from retrieval.pipeline.searcher import searcher_for  # noqa: E402

ORIGINALS = 1000
_names = count(1)


@cache
def label(number: int) -> str:
    """The IRMA code of an ``augmented`` picture."""
    if number >= ORIGINALS:
        return label(number % ORIGINALS)
    if folder := datasets():
        return _codes(folder)[number]
    return phantom(REGIONS[number % len(REGIONS)], number, side=32).code


@cache
def _codes(folder: Path) -> list[str]:
    with (folder / "irma-2007" / "labels.csv").open() as file:
        codes = {f"{image}.png": code for image, code in csv.reader(file, delimiter=";")}
    return [codes[name] for name in sorted(codes)]


@cache
def _reduced(number: int, factor: int) -> Picture:
    pixels = picture(number)
    factor = min(factor, max(pixels.shape) // 64)
    return np.asarray(Pillow.fromarray(pixels).reduce(factor)) if factor > 1 else pixels


def augmented(number: int, reduction: int = 1) -> Picture:
    """The originals, and from then on each again: a little turned, cropped and re-exposed."""
    pixels = _reduced(number % ORIGINALS, reduction)
    if number < ORIGINALS:
        return pixels
    random = np.random.default_rng(number)
    image = Pillow.fromarray(pixels).rotate(random.normal(0, 4), Pillow.Resampling.BILINEAR)
    left, top, right, bottom = random.uniform(0, 0.1, 4) * np.tile(image.size, 2)
    image = image.crop((left, top, image.width - right, image.height - bottom))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.2))
    return np.asarray(image.point(curve.round().astype(int).tolist()))


def filled(
    size: int, experiment: str = "icons", files: int = ORIGINALS, first: int = 0
) -> Collection:
    """A new collection, prepared for its default experiment.

    Its first ``files`` images are ``augmented`` pictures from number ``first`` on. The others have
    perturbed copies of those images' features, and share their originals.
    """
    collection = Collection.objects.create(
        name=f"bench-{next(_names)}", default_experiment=experiment
    )
    _add_files(collection, range(first, first + min(size, files)))
    if size > files:
        _add_perturbed(collection, size - files)
    prepare(collection, find(experiment).plan)
    return collection


def inflate(collection: Collection, size: int) -> None:
    """Grow a prepared collection by rows whose perturbed features are in the index alone.

    That is all that queries by upload read, and takes a twentieth of the time of ``filled``.
    """
    searcher, random = (
        searcher_for(collection, wanted_default(collection)),
        np.random.default_rng(0),
    )
    sources = searcher.roster.images.ids.tolist()
    indexed = [(index, mapped.data[slots]) for index, mapped, slots in searcher.collected.values()]
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size = -1000000")
    for start in range(len(sources), size, 16 * len(sources)):
        counts = [min(len(sources), size - at) for at in range(start, size, len(sources))[:16]]
        with changing(collection) as touched:
            copies = [pk for count in counts for pk in _copy_rows(collection, sources[:count])]
            touched.update(copies)
        rows = Image.objects.filter(pk__range=(copies[0], copies[-1])).order_by("pk")
        digests = numbers(list(rows.values_list("digest", flat=True)))
        for index, values in indexed:
            noisy = np.concatenate([perturbed(values[:count], random) for count in counts])
            index.extend([(digests, noisy)])
    collection.preparations.update(revision=collection.revision, size=size)


def _add_files(collection: Collection, numbers: range) -> None:
    intake = Intake(collection)

    def read(number: int) -> tuple[NewImage, dict[str, Any]]:
        data = png(augmented(number))
        [found] = intake.describe([data])
        assert isinstance(found, Described), found
        checksum = hashlib.sha256(data).hexdigest()
        image = stage(found.radiograph, f"{number}.png", data, checksum, found.thumbnail)
        return NewImage(image, [Given(label(number))]), found.features

    with ThreadPoolExecutor(cores() + 1) as threads:
        for start in range(0, len(numbers), 500):
            batch = list(threads.map(read, numbers[start : start + 500]))
            stored = add_images(collection, [new for new, _ in batch])
            intake.save((i.pk, found) for (i, _), (_, found) in zip(stored, batch, strict=True))


def _add_perturbed(collection: Collection, extra: int) -> None:
    sources = list(collection.images.order_by("pk").values_list("pk", flat=True))
    features = {
        context: encoding.unpack_all([values[pk] for pk in sources])
        for context in set(
            Feature.objects.filter(image=sources[0]).values_list("context", flat=True)
        )
        if (values := contexts.load(context, sources))
        # An intermediate whose shape varies, such as an X x 32 icon, is read by no distance.
        and len(set(map(len, values.values()))) == 1
    }
    random = np.random.default_rng(0)
    for start in range(0, extra, len(sources)):
        some = sources[: extra - start]
        with transaction.atomic(), changing(collection) as touched:
            copies = _copy_rows(collection, some)
            touched.update(copies)
            for context, values in features.items():
                noisy = perturbed(values[: len(some)], random)
                contexts.save(zip([context] * len(some), copies, noisy, strict=True))


def _copy_rows(collection: Collection, sources: list[int]) -> list[int]:
    """Copies of consecutive images with their labels, as other pictures."""
    images, labelled = Image._meta.db_table, Label._meta.db_table
    kept = ", ".join(f.column for f in Image._meta.fields if f.name not in ("id", "digest"))
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {images} (digest, {kept}) SELECT lower(hex(randomblob(32))), {kept} "
            f"FROM {images} WHERE id BETWEEN %s AND %s ORDER BY id",
            [sources[0], sources[-1]],
        )
        offset = cursor.lastrowid - sources[-1]
        cursor.execute(
            f"INSERT INTO {labelled} (image_id, category_id, likelihood, source) "
            f"SELECT image_id + %s, category_id, likelihood, source FROM {labelled} "
            "WHERE image_id BETWEEN %s AND %s",
            [offset, sources[0], sources[-1]],
        )
    return [pk + offset for pk in sources]


def perturbed(values: Any, random: np.random.Generator) -> Any:
    """Each value moves a fifth of the way to another image's, and gains a little noise."""
    mixed = 0.8 * values.astype(np.float32) + 0.2 * random.permutation(values)
    mixed *= 1 + 0.1 * (random.random(values.shape, np.float32) - 0.5)
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        mixed = np.where(
            values == limits.min, values, mixed.round().clip(limits.min + 1, limits.max)
        )
    return mixed.astype(values.dtype)
