"""Gives the images that an earlier release stored their instance and their kind of patient id."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter

from django.conf import settings
from django.db.models import Q, QuerySet

from features.imaging import UnreadableImage
from features.parallel import cores
from retrieval.archive import files
from retrieval.archive.changes import changing
from retrieval.archive.decoding import decoders
from retrieval.archive.identity import (
    KnownImages,
    Patient,
    instance_fields,
    link_fields,
    link_patients,
)
from retrieval.archive.models import Collection, Image, Reading
from retrieval.core.batching import write_batches

BATCH = 100
#: A patient as "issuer|id", the instances, and the ids for links.
Header = tuple[str, tuple[str, ...], tuple[str, ...]]


def unidentified() -> QuerySet[Image]:
    return Image.objects.filter(reading=Reading.UNIDENTIFIED)


def try_unread_again() -> None:
    """The originals of these images may be back, from a backup or on a share that is mounted."""
    Image.objects.filter(reading=Reading.UNREAD).update(reading=Reading.UNIDENTIFIED)


def identify(
    images: QuerySet[Image], progress: Callable[[int, int, str], None] = lambda *_: None
) -> None:
    """Reads the headers of those of the images that need it."""
    ids = sorted((images & unidentified()).values_list("pk", flat=True))
    with ThreadPoolExecutor(cores()) as threads:
        for index, some in enumerate(write_batches(ids, BATCH)):
            progress(index * BATCH, len(ids), "Reading headers")
            rows = unidentified().filter(pk__in=some).select_related("collection")
            for collection, group in groupby(rows.order_by("pk"), attrgetter("collection")):
                own = list(group)
                _store(collection, own, list(threads.map(header_of, own)))


def identify_studies(images: QuerySet[Image]) -> None:
    """Identifies the images and the rest of their studies, where their copies would be."""
    if unidentified().exists():
        studies = images.exclude(study="").values("study")
        identify(Image.objects.filter(Q(pk__in=images.values("pk")) | Q(study__in=studies)))


def header_of(image: Image) -> Header | None:
    """None if the original cannot be read. A picture of another format has a blank header."""
    from features.imaging.dicom import identifiers  # pydicom is slow to import.

    if image.format != "DICOM":
        return "", (), ()
    try:
        data = files.read_original(image.checksum)
        return decoders().call(identifiers, data, max_pixels=settings.IRMA_MAX_PIXELS)
    except (OSError, UnreadableImage):
        return None


def _store(collection: Collection, images: list[Image], headers: list[Header | None]) -> None:
    for image, header in zip(images, headers, strict=True):
        if header:
            vars(image).update(instance_fields(header[1]))
    with changing(collection) as touched:
        known, numbers = KnownImages(collection, images), set()
        for image, header in zip(images, headers, strict=True):
            known.match(image)
            known.add(image)
            patient = _patient(image, header)
            fields = patient.fields(collection)
            row = unidentified().filter(pk=image.pk, patient=image.patient)
            uids = {"instance": image.instance, "source_instance": image.source_instance}
            uids |= link_fields(header[2]) if header else {}
            reading = Reading.IDENTIFIED if header else Reading.UNREAD
            if row.update(reading=reading, **uids, **fields):
                numbers.add(patient.number)
                if fields["patient"] != image.patient:
                    touched.add(image.pk)
        touched |= link_patients(collection, numbers)


def _patient(image: Image, header: Header | None) -> Patient:
    """A stored hash that is not the header's came from a table, and so has no issuer."""
    if image.local_patient or image.overruled or image.patient_number not in ("", image.patient):
        return Patient.of(image)  # It is known already, and only the picture was unread.
    stored = image.patient
    if not stored or header is None:
        return Patient(stored, stored)
    stated = Patient.issued(header[0])
    return stated if stored in (stated.key, stated.number) else Patient(stored, stored, local=True)
