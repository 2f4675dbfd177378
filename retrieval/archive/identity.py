"""Who a patient is, and what one image is. Everything that compares either asks here.

A patient is an id within an issuer. An id from a table that names no issuer is *local*: it holds
within its collection, where it meets the DICOM patient with the same id.

One image is its DICOM instance, then its file, then its pixels.
"""

import hashlib
import hmac
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from collections.abc import Collection as Several
from copy import copy
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q

from features.imaging.likeness import SAME_EXPOSURE, agreement
from features.mirror import flipped_file
from retrieval.archive import files
from retrieval.archive.models import Collection, Image, Reading
from retrieval.core.batching import chunks

#: One query looks up at most this many values.
LOOKUPS = 500
LINK_FIELDS = "study_uid", "instance_uid", "accession"


def pseudonym(identifier: str) -> str:
    """The keyed hash under which an identifier is stored, or "" for none."""
    if not identifier:
        return ""
    return hmac.digest(settings.IRMA_PATIENT_KEY, identifier.encode(), "sha256").hex()[:32]


class Patient(NamedTuple):
    """A patient as a header or a table states them, in keyed hashes. All blank means unknown."""

    #: Of "issuer|id".
    key: str = ""
    #: Of "|id", so the same under every issuer.
    number: str = ""
    local: bool = False

    @classmethod
    def issued(cls, issuer_and_id: str) -> "Patient":
        """From "issuer|id", as ``Radiograph.patient`` has it."""
        if not issuer_and_id:
            return cls()
        return cls(pseudonym(issuer_and_id), pseudonym("|" + issuer_and_id.partition("|")[2]))

    @classmethod
    def from_table(cls, patient_id: str, issuer: str = "") -> "Patient":
        issuer = issuer.strip()
        return cls.issued(f"{issuer}|{patient_id}")._replace(local=not issuer)

    @classmethod
    def of(cls, image: Image) -> "Patient":
        key = image.patient_number if image.local_patient else image.patient
        return cls(key, image.patient_number, image.local_patient)

    def agrees_with(self, other: "Patient") -> bool:
        """Whether two statements about one image can both be true. One may omit the issuer."""
        return self.key in (other.key, other.number) or other.key == self.number

    def key_in(self, collection: Collection) -> str:
        """What tells this patient from those of all collections."""
        return local_key(collection, self.number) if self.local else self.key

    def fields(self, collection: Collection) -> dict[str, str | bool]:
        """The values for an image's row. After storing them, call ``link_patients``."""
        return {
            "patient": self.key_in(collection),
            "patient_number": self.number,
            "local_patient": self.local,
        }


def local_key(collection: Collection, number: str) -> str:
    return hashlib.sha256(f"{collection.uuid}|{number}".encode()).hexdigest()[:32]


def link_patients(collection: Collection, numbers: Iterable[str]) -> set[int]:
    """Gives each of these local ids to the collection's DICOM patient with that id.

    With no such patient, or with several, the id is a patient of its own. Call it inside
    ``changing`` whenever images with these ids come or go. Returns the images that it changed.
    """
    issued, local, changed = defaultdict(set), defaultdict(list), set()
    for some in chunks(set(numbers) - {""}, LOOKUPS):
        rows = Image.objects.filter(patient_number__in=some).values_list(
            "pk", "collection", "patient", "patient_number", "local_patient"
        )
        # Filtered here, because SQLite would rather scan the collection than look up the ids.
        for pk, home, patient, number, is_local in rows:
            if home == collection.pk and is_local:
                local[number].append((pk, patient))
            elif home == collection.pk:
                issued[number].add(patient)
    for number, images in local.items():
        key = min(issued[number]) if len(issued[number]) == 1 else local_key(collection, number)
        for ids in chunks((pk for pk, patient in images if patient != key), LOOKUPS):
            Image.objects.filter(pk__in=ids).update(patient=key)
            changed.update(ids)
    return changed


def corrected_patient(stated: Patient, image: Image) -> Patient:
    """The image's own patient in place of one that an admin has overruled, or else ``stated``."""
    overruled = image.overruled.get("patient")
    return Patient.of(image) if overruled and Patient(*overruled).agrees_with(stated) else stated


def corrected_facts(stated: Mapping[str, str], image: Image) -> dict[str, str]:
    """Metadata in which the image's own values stand for those that an admin has overruled."""
    wrong = {key for key, value in image.overruled.items() if stated.get(key, "") == value}
    own = {key: image.metadata[key] for key in wrong if key in image.metadata}
    return {key: value for key, value in stated.items() if key not in wrong} | own


def as_corrected(file: Image, image: Image) -> Image:
    """A file's unsaved row, with the corrections that an admin has made to its image."""
    if not image.overruled:
        return file
    file, patient = copy(file), corrected_patient(Patient.of(file), image)
    vars(file).update(patient.fields(image.collection))
    file.metadata = corrected_facts(file.metadata, image)
    return file


def instance_fields(instances: Sequence[str]) -> dict[str, str]:
    """An image's row's values for ``Radiograph.instances``."""
    own, source, *_ = [*map(pseudonym, instances), "", ""]
    return {"instance": own, "source_instance": source}


def link_fields(ids: Sequence[str]) -> dict[str, str]:
    """An image's row's values for ``Radiograph.link_ids``."""
    return dict(zip(LINK_FIELDS, map(pseudonym, ids or ("", "", "")), strict=True))


def stored_thumbnail(image: Image) -> bytes:
    """The way round that the image's file has it."""
    data = files.read(files.thumbnail_name(image.digest))
    return flipped_file(data) if image.mirrored else data


def look_alike(
    first: Image, second: Image, thumbnail: Callable[[Image], bytes] = stored_thumbnail
) -> bool:
    """Whether two files with one UID show one exposure. Some anonymisers repeat their UIDs."""
    if first.original_digest == second.original_digest:
        return True
    try:
        return agreement(thumbnail(first), thumbnail(second)) >= SAME_EXPOSURE
    except OSError:  # A thumbnail is missing or damaged, so only the UID is left to go by.
        return True


class KnownImages:
    """The images of a collection that some files may be copies of.

    A dry run stores nothing, so it passes a mapping in which the ``admitted`` images outlast this
    object, and a function that also has their ``thumbnail``.
    """

    def __init__(
        self,
        collection: Collection,
        candidates: Several[Image],
        admitted: MutableMapping[str, Image] | None = None,
        thumbnail: Callable[[Image], bytes] = stored_thumbnail,
    ) -> None:
        self._collection, self._thumbnail = collection, thumbnail
        self._images = ChainMap[str, Image]()
        stored = list(_possible_copies(candidates))
        #: The pictures and instances that are masked in any collection.
        self._masked = {name for image in stored if image.masks for name in _copy_keys(image)}
        #: By checksum and by picture, the images of any collection that an admin has corrected.
        self._corrected = {
            name: image
            for image in stored
            if image.overruled or image.mirrored
            for name in (image.checksum, image.original_digest)
        }
        for image in sorted(stored, key=lambda image: image.pk):
            if image.collection_id == collection.pk:
                self.add(image)
        if admitted is not None:
            self._images = self._images.new_child(admitted)

    def add(self, image: Image) -> None:
        for name in _identity_keys(image):
            self._images.setdefault(name, image)

    def match(self, file: Image) -> Image | None:
        """The image that the file is. A file loses a UID that another picture already has."""
        if image := self._images.get(file.instance):
            if look_alike(image, file, self._thumbnail):
                return image
            file.instance = ""
        return self._images.get(file.checksum) or self._images.get(file.original_digest)

    def admit(self, file: Image) -> tuple[Image, bool]:
        """The image that the file is, and whether it is new. A new one is known from now on."""
        if image := self.match(file):
            return image, False
        # A picture that is masked in another collection waits for an admin here.
        file.held |= not self._masked.isdisjoint(_copy_keys(file))
        if twin := self._corrected.get(file.checksum) or self._corrected.get(file.original_digest):
            self._inherit(file, twin)
        self.add(file)
        return file, True

    def _inherit(self, file: Image, twin: Image) -> None:
        """A picture that was corrected in another collection is corrected here too."""
        stated = Patient.of(file)
        patient, metadata = corrected_patient(stated, twin), corrected_facts(file.metadata, twin)
        if (patient, metadata) != (stated, file.metadata):
            vars(file).update(patient.fields(self._collection))
            file.metadata, file.overruled = metadata, twin.overruled
        if twin.mirrored:
            file.reading = Reading.IDENTIFIED  # A job draws it again.


def with_copies(images: Iterable[Image], everywhere: bool = False) -> list[Image]:
    """These images and their copies in their own collections, or else in all, in order of id.

    A copy has the same file or pixels, is the same instance, or is a lossy version of it.
    """
    found = {image.pk: image for image in images}
    by_name = defaultdict(list)
    for image in found.values():
        for name in _copy_keys(image):
            by_name[name].append(image)
    for other in list(_possible_copies(list(found.values()))):
        names = _copy_keys(other)
        related = (image for name in names for image in by_name.get(name, ()))
        if other.pk not in found and any(
            (everywhere or image.collection_id == other.collection_id) and look_alike(image, other)
            for image in related
        ):
            found[other.pk] = other
    return [found[pk] for pk in sorted(found)]


def _identity_keys(image: Image) -> set[str]:
    return {image.instance, image.checksum, image.original_digest} - {""}


def _copy_keys(image: Image) -> set[str]:
    """The hashes that it shares with its copies, lossy ones included."""
    return (_identity_keys(image) | {image.source_instance}) - {""}


def _possible_copies(images: Several[Image]) -> Iterator[Image]:
    """The stored images, of any collection, that share a UID, a file or a picture with these."""
    for some in chunks(images, LOOKUPS):
        uids = {uid for image in some for uid in (image.instance, image.source_instance) if uid}
        digests = {image.original_digest for image in some}
        yield from Image.objects.filter(
            Q(instance__in=uids)
            | Q(source_instance__in=uids)
            | Q(checksum__in={image.checksum for image in some})
            | Q(digest__in=digests)
            | Q(unmasked__in=digests)
        )
