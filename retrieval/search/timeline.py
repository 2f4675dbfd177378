"""A patient's films over time, and the one to compare the current film with.

Only images that the user may see, and that are not held, are ever read here. So nothing that is
counted or said can hint at another one.
"""

import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import combinations

import numpy as np
from django.core.cache import cache
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.timesince import timesince
from PIL import Image as Pillow

from features.codes import Level
from features.codes.projections import Projection
from features.engine.executor import turned
from features.engine.types import Picture
from features.errors import UserError
from features.groups.overlay import close_agreement
from features.imaging.likeness import SAME_EXPOSURE, agreement
from features.imaging.pictures import jpeg
from features.intake import THUMBNAIL
from features.regions.registration import align_films
from retrieval.archive.cards import Card, cards
from retrieval.archive.categories import ANATOMY, readable
from retrieval.archive.identity import Patient, local_key, look_alike, stored_thumbnail
from retrieval.archive.models import Collection, Image, Label, Source
from retrieval.search.models import Query
from retrieval.search.queries import Example
from retrieval.search.services import Result

#: In an upload's metadata, it marks a patient whom a user stated.
STATED = "stated_patient"
#: Under ``close_agreement``, cropped copies reach 0.97, and a patient's other films at most 0.94.
CROPPED_COPY = 0.96
#: Takes a point of a picture, in fractions, to where a quarter turn to the left puts it.
QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]])


@dataclass(eq=False)
class Film:
    """An image of the archive, or an upload."""

    source: Image | Query
    projection: Projection
    #: How the search turned an upload.
    turn: int = 0
    #: The ids of the other images that are this film, as in another collection.
    copies: list[int] = field(default_factory=list)
    #: ``Timeline.groups`` fills this in for an image.
    card: Card | None = None

    @property
    def image(self) -> Image | None:
        return self.source if isinstance(self.source, Image) else None

    @property
    def date(self) -> str:
        return str(self.source.metadata.get("study_date", ""))

    @property
    def time(self) -> str:
        return str(self.source.metadata.get("study_time", "")) if self.date else ""

    @property
    def sequence(self) -> tuple[str, str, int]:
        """Sorts films from old to new, and those of one time or of none as they were imported."""
        return self.date, self.time, self.image.pk if self.image else 0

    @property
    def when(self) -> str:
        return f"{self.date} {self.time[:5]}".strip() or "no date"

    @cached_property
    def thumbnail(self) -> bytes:
        """Raises OSError."""
        if self.image:
            return stored_thumbnail(self.image)
        return jpeg(Example(self.source).picture, THUMBNAIL)

    @property
    def pixels(self) -> Picture:
        """Its thumbnail's, upright. That spares decoding the original. Raises OSError."""
        return turned(np.asarray(Pillow.open(io.BytesIO(self.thumbnail)).convert("L")), self.turn)


@dataclass(frozen=True)
class OtherFilm:
    """Another film of the patient, as seen from the current one."""

    current: Film
    film: Film

    @property
    def order(self) -> str:
        """One of "earlier", "later", "same study" and "unknown"."""
        own, other = self.current, self.film
        one_study = own.image and other.image and own.image.study == other.image.study != ""
        at_once = own.time and (own.date, own.time) == (other.date, other.time)
        if own is other or one_study or at_once:
            return "same study"
        if not (own.date and other.date) or (
            own.date == other.date and "" in (own.time, other.time)
        ):
            return "unknown"
        return "earlier" if (other.date, other.time) < (own.date, own.time) else "later"

    @property
    def arrived_later(self) -> bool:
        """Whether it joined the archive after the current film."""
        return bool(self.current.image) and self.film.source.pk > self.current.source.pk

    @property
    def interval(self) -> str:
        """Such as "3 weeks earlier"."""
        own, other, order = self.current, self.film, self.order
        if order == "same study":
            return order
        if own.date and own.date == other.date:
            return "same day, order unknown" if order == "unknown" else f"{order} the same day"
        if order == "unknown":
            return "order unknown"
        first, last = sorted(date.fromisoformat(film.date) for film in (own, other))
        return f"{timesince(first, last)} {order}"

    @property
    def comparable(self) -> bool:
        return self.current.projection.matches(self.film.projection)

    @property
    def unknowns(self) -> list[str]:
        return self.current.projection.unknowns(self.film.projection)

    @property
    def doubts(self) -> list[str]:
        """Sentences on what a reader should check before comparing the two."""
        own, other, doubts = self.current, self.film, []
        if not self.comparable:
            doubts.append(f"This is {other.projection.name}, beside {own.projection.name}.")
        elif self.unknowns:
            doubts.append(f"Check the {' and the '.join(self.unknowns)}: not recorded for both.")
        if own.projection.guessed or other.projection.guessed:
            doubts.append("Body part or view was guessed from the picture.")
        if self.order == "unknown":
            missing = "time" if own.date and other.date else "date"
            doubts.append(f"A {missing} is missing, so it is not known which came first.")
        return doubts

    @cached_property
    def same_exposure(self) -> bool:
        """Whether it is the current film under another UID or date: cropped, turned or mirrored."""
        # Every step of a query asks again, and comparing takes a fifth of the page's time.
        key = f"exposure-{self.current.source.digest}-{self.current.turn}-{self.film.source.digest}"
        try:
            return bool(cache.get_or_set(key, self._pictures_agree))
        except OSError:  # A thumbnail is missing or damaged.
            return False

    def _pictures_agree(self) -> bool:
        pixels, other = self.current.pixels, self.film.thumbnail
        if close_agreement(pixels, self.film.pixels) >= CROPPED_COPY:
            return True
        ways = (turned(side, n) for side in (pixels, pixels[:, ::-1]) for n in range(4))
        return any(agreement(jpeg(way, THUMBNAIL), other) >= SAME_EXPOSURE for way in ways)


@dataclass(frozen=True)
class CategoryFilms:
    """The films of one category, newest first. Undated ones are last, except the current one."""

    name: str
    members: list[OtherFilm]


@dataclass
class Timeline:
    request: HttpRequest
    current: Film
    #: The patient's other films, newest first and undated last.
    others: list[OtherFilm]

    @classmethod
    def of_image(cls, request: HttpRequest, image: Image) -> "Timeline":
        films = _films(request, [image.patient], image, image.collection_id)
        return cls._around(request, films[0], films[1:])

    @classmethod
    def of_result(cls, request: HttpRequest, result: Result) -> "Timeline":
        """That of its first example. An upload that the archive has too stands for that image."""
        upload, collection = result.examples[0][0].source, result.search.collection
        if isinstance(upload, Image):
            return cls.of_image(request, upload)
        if result.copies and not upload.patient and len(result.examples) == 1:
            copies = _open_images(request).filter(pk__in=result.copies).exclude(patient="")
            if copy := copies.first():
                return cls.of_image(request, copy)
        # An id without an issuer is also the same id in this collection's tables.
        keys = [upload.patient, local_key(collection, upload.patient)] if upload.patient else []
        films = _films(request, keys, None, collection.pk)
        for film in films:
            if film.image and upload.digest == film.image.original_digest:
                return cls._around(request, film, films)
        projection = Projection.of(upload.metadata, predicted=_guesses(result))
        return cls._around(request, Film(upload, projection, result.turn), films)

    @classmethod
    def _around(cls, request: HttpRequest, current: Film, films: Iterable[Film]) -> "Timeline":
        others = [OtherFilm(current, film) for film in films if film is not current]
        return cls(request, current, _newest_first(others))

    @property
    def has_patient(self) -> bool:
        return bool(self.current.source.patient)

    @property
    def is_dated(self) -> bool:
        return all(each.film.date for each in self.others)

    @cached_property
    def previous(self) -> OtherFilm | None:
        """The latest comparable film that is known to be earlier."""
        return self._choose("earlier")

    @cached_property
    def offered(self) -> OtherFilm | None:
        """The previous film, or else a comparable one that may be earlier for all that is known."""
        return self.previous or self._choose("unknown")

    @cached_property
    def groups(self) -> list[CategoryFilms]:
        """All films by category, with their cards. The current film's category comes first."""
        members = [OtherFilm(self.current, self.current), *self.others]
        members = _newest_first(members) if self.current.date else members
        shown = cards([m.film.image.pk for m in members if m.film.image], self.request)
        grouped: dict[str, list[OtherFilm]] = {self.current.projection.name: []}
        for member in members:
            film = member.film
            film.card = shown.get(film.image.pk) if film.image else None
            grouped.setdefault(film.projection.name, []).append(member)
        return [CategoryFilms(name, own) for name, own in grouped.items()]

    def beside(self, image: int | None) -> OtherFilm | None:
        """The comparison with the image of this id, if that is another film of the patient."""
        named = (c for c in self.others if image in (c.film.source.pk, *c.film.copies))
        return next(named, None)

    def alignment(self, comparison: OtherFilm) -> list[list[float]] | None:
        """The upper rows of the matrix that ``align_films`` gives for the two, if it gives one."""
        if not comparison.current.projection.parts & comparison.film.projection.parts:
            return None
        try:
            matrix = align_films(self.current.pixels, comparison.film.pixels)
        except OSError:
            return None
        if matrix is None:
            return None
        matrix = matrix @ np.linalg.matrix_power(QUARTER_TURN, self.current.turn % 4)
        return [[float(value) for value in row] for row in matrix[:2]]

    def _choose(self, order: str) -> OtherFilm | None:
        found = [each for each in self.others if each.order == order and each.comparable]
        sure = [each for each in found if not each.unknowns]
        # With a left and a right knee on file, neither is offered for a knee of unknown side.
        kinds = {each.film.projection for each in self.others if each.comparable}
        undecided = any(not one.matches(other) for one, other in combinations(kinds, 2))
        candidates = sure if undecided else found
        # Films tend to be imported in their order, so an undated one that came later is tried last.
        candidates.sort(key=lambda each: not each.film.date and each.arrived_later)
        return next((each for each in candidates if not each.same_exposure), None)


class PatientNotStated(UserError):
    """An upload cannot be filed under the patient that was given."""


def can_state_patient(request: HttpRequest, source: Image | Query) -> bool:
    """Whether this user may say whose film it is. A header's patient cannot be replaced."""
    own = isinstance(source, Query) and source.owner_id == request.user.pk
    return own and (STATED in source.metadata or not source.patient)


def state_patient(request: HttpRequest, result: Result, patient_id: str, issuer: str = "") -> None:
    """Files a result's upload under a patient of the archive. A blank id takes that back."""
    upload = result.examples[0][0].source
    if not can_state_patient(request, upload):
        raise PatientNotStated("Only your own upload that names no patient can be given one.")
    upload.metadata.pop(STATED, None)
    upload.patient = ""
    if patient_id := patient_id.strip():
        upload.patient = _key(request, result.search.collection, patient_id, issuer.strip())
        upload.metadata[STATED] = True
    upload.save(update_fields=["patient", "metadata"])


def _key(request: HttpRequest, collection: Collection, patient_id: str, issuer: str) -> str:
    """The searched collection's patient with this id, or else a DICOM patient of another."""
    patient = Patient.from_table(patient_id, issuer)
    images = _open_images(request).filter(patient_number=patient.number)
    rows = images.filter(patient=patient.key) if issuer else images
    found = set(rows.values_list("patient", "collection", "local_patient"))
    keys = {key for key, home, _ in found if home == collection.pk}
    keys = keys or {key for key, _, local in found if not local}
    if not keys:
        raise PatientNotStated("No film that is open to you has this patient id.")
    if len(keys) > 1:
        raise PatientNotStated("Several patients have this id. Give its issuer too.")
    return str(keys.pop())


def _open_images(request: HttpRequest) -> QuerySet[Image]:
    return Image.objects.visible_to(request).filter(held=False).order_by("pk")


def _films(
    request: HttpRequest, patients: Sequence[str], first: Image | None, home: int
) -> list[Film]:
    """Each film once, and ``first`` first. Of copies, a dated one in collection ``home`` stays."""
    images, labels = [], defaultdict(list)
    if any(patients):
        own = _open_images(request).filter(patient__in=patients)
        images = list(own.select_related("collection").defer("notes", "former"))
        images.sort(key=lambda i: ("study_date" not in i.metadata, i.collection_id != home))
    if first:
        images = [first, *(image for image in images if image.pk != first.pk)]
    if any(patients) and images:
        rows = Label.objects.filter(image__patient__in=patients)
        for label in rows.select_related("category__meaning"):
            labels[label.image_id].append(label)
    films: list[Film] = []
    known: dict[str, tuple[Image, Film]] = {}
    for image in images:
        names = {image.original_digest, image.instance, image.source_instance} - {""}
        related = (known[name] for name in names if name in known)
        if film := next((film for other, film in related if look_alike(image, other)), None):
            film.copies.append(image.pk)
        else:
            films.append(film := Film(image, _projection(image, labels[image.pk])))
        for name in names:
            known.setdefault(name, (image, film))
    return films


def _projection(image: Image, labels: Iterable[Label]) -> Projection:
    stated, predicted = [], []
    for label in labels:
        node = label.category.meaning or label.category
        text = readable(node, None) if node.key.startswith(ANATOMY) else node.text
        if label.source == Source.PREDICTED:
            predicted.append((text, label.likelihood))
        else:
            stated.append(text)
    return Projection.of(image.metadata, stated, predicted)


def _guesses(result: Result) -> list[tuple[str, float]]:
    """What the vote says of the first example's category."""
    level = result.search.level
    if result.unfamiliar or level not in (Level.LABEL, Level.ANATOMY, Level.REGION):
        return []
    return [
        (each.category if level is Level.LABEL else each.name, each.probability)
        for each in result.posteriors
    ]


def _newest_first(comparisons: Iterable[OtherFilm]) -> list[OtherFilm]:
    return sorted(comparisons, key=lambda each: each.film.sequence, reverse=True)
