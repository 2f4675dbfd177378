"""Finds the films that a viewer's link names: in the archive, or else on a PACS.

A film from a PACS becomes its user's query, as an upload does, and does not join the archive.
"""

import io
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from django.core.validators import RegexValidator
from django.db import transaction
from django.db.models import Q
from django.http import Http404, HttpRequest
from rest_framework import serializers

from features import deadline
from features.imaging import PROJECTION_MODALITIES, UnreadableImage
from features.parallel import cores
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Image
from retrieval.archive.upgrade import identify, unidentified
from retrieval.pacs.client import (
    UID,
    Match,
    NotDelivered,
    NotOffered,
    Pacs,
    ServerUnavailable,
    SourceFailed,
)
from retrieval.pacs.configuration import BadConfiguration, Server, configured
from retrieval.pacs.listing import Lister, uids_of
from retrieval.pacs.models import OpenedFilm
from retrieval.pacs.pull import connect, version_of
from retrieval.search.models import Query, tomorrow
from retrieval.search.queries import read_upload

#: A link shows at most this many films.
MOST_FILMS = 12
#: A link waits this long for all servers together.
FETCH_SECONDS = 60
#: After an upgrade, a link reads up to this many headers that the job has not reached.
CATCH_UP = 50
KEYWORDS = {"study": UID["STUDY"], "instance": UID["IMAGE"], "accession": "AccessionNumber"}

#: A PACS that hangs must leave the web server threads for other requests.
_fetches = threading.BoundedSemaphore(4)
#: By user. A page that is reloaded waits for its first fetch, and then finds that one's query.
_turns: dict[int, threading.Lock] = defaultdict(threading.Lock)


def _uid_field(help_text: str) -> serializers.CharField:
    sound = RegexValidator(r"\A[0-9]+(\.[0-9]+)+\Z", "A UID has only digits and dots.")
    return serializers.CharField(
        required=False, allow_blank=True, max_length=64, validators=[sound], help_text=help_text
    )


class LinkSerializer(serializers.Serializer[Any]):
    study = _uid_field("A StudyInstanceUID.")
    instance = _uid_field("A SOPInstanceUID. Some servers find it only with its study.")
    accession = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=64,
        validators=[RegexValidator(r"\A[^*?\\,\x00-\x1f]+\Z", "Give one number, and no pattern.")],
        help_text="An accession number.",
    )

    def validate(self, attrs: dict[str, str]) -> dict[str, str]:
        if not (given := {name: text for name, text in attrs.items() if text}):
            raise serializers.ValidationError("Give a study, an instance or an accession number.")
        return given


@dataclass(frozen=True)
class Films:
    #: Images of the archive, or else saved queries.
    shown: list[Image] | list[Query]
    #: How many more the link names, which are beyond MOST_FILMS or could not be had.
    missing: int = 0

    @property
    def several_patients(self) -> bool:
        return len({film.patient for film in self.shown} - {""}) > 1


def films_of(request: HttpRequest, link: Mapping[str, str], options: dict[str, Any]) -> Films:
    """``options`` are those of a new query. Raises Http404, or SourceFailed with the cause.

    To a user without the right to fetch, a film that is closed is one that does not exist.
    """
    if images := _in_archive(request, link):
        shown = images[:MOST_FILMS]
        audit.record(request, "open link", images=[image.pk for image in shown])
        return Films(shown, len(images) - len(shown))
    if cast(User, request.user).may_fetch and (servers := _servers()):
        if films := _from_pacs(request, servers, link, options):
            return films
        problem = "Neither the archive nor the PACS has a radiograph for this link."
    else:
        audit.record(request, "open link", images=[])
        problem = (
            "No radiograph that is open to you matches this link. "
            "An admin can let you fetch films from the PACS."
        )
    if unidentified().exists():
        problem += " IRMA is still reading its archive after an upgrade, so try again later."
    raise Http404(problem)


def query_of(request: HttpRequest, image: Image, options: dict[str, Any]) -> Query:
    """The user's query for an image of the archive, which is saved only once."""
    mark = pseudonym(f"image {image.pk}")
    return _opened(request, mark, options) or _save(request, mark, image, options)


def _in_archive(request: HttpRequest, link: Mapping[str, str]) -> list[Image]:
    """One image for each picture, which may be in several collections."""
    if due := list(unidentified().values_list("pk", flat=True)[:CATCH_UP]):
        identify(Image.objects.filter(pk__in=due))
    images = Image.objects.visible_to(request).select_related("collection").order_by("pk")
    if study := link.get("study"):  # A table may have given the UID of a file that has none.
        images = images.filter(Q(study_uid=pseudonym(study)) | Q(study=pseudonym(f"|{study}")))
    if instance := link.get("instance"):
        images = images.filter(instance_uid=pseudonym(instance))
    if accession := link.get("accession"):
        images = images.filter(accession=pseudonym(accession))
    first: dict[str, Image] = {}
    for image in images[:1000]:
        first.setdefault(image.original_digest, image)
    return list(first.values())


def _servers() -> list[Server]:
    try:
        return configured(Server)
    except BadConfiguration:
        raise SourceFailed("The connection to the PACS is set up wrongly. Tell an admin.") from None


def _from_pacs(
    request: HttpRequest, servers: list[Server], link: Mapping[str, str], options: dict[str, Any]
) -> Films | None:
    """From the first server that has any. If none has, the first failure is raised."""
    failure = None
    with _turn(request):
        for index, server in enumerate(servers):
            # The entry comes first, so that a search which fails or finds nothing has one too.
            audit.record(request, "search PACS", server=server.name, by=sorted(link))
            end = time.monotonic() + deadline.seconds_left() / (len(servers) - index)
            try:
                with connect(server, partial(_check_time, end)) as pacs:
                    if listed := _listed(pacs, link):
                        return _fetched(request, server, pacs, listed, options)
            except (SourceFailed, BadConfiguration) as error:
                problem = f"The PACS {server.name} gave no film. If that lasts, tell an admin this:"
                failure = failure or SourceFailed(f"{problem} {error}")
    if failure:
        raise failure
    return None


def _check_time(end: float) -> None:
    if time.monotonic() > end:
        raise ServerUnavailable("It took too long to answer. Try again.")


@contextmanager
def _turn(request: HttpRequest) -> Iterator[None]:
    """The time inside does not count against the request's deadline for computing."""
    if not _fetches.acquire(blocking=False):
        raise SourceFailed("Many films are being fetched from the PACS. Try again in a moment.")
    start = time.monotonic()
    try:
        with deadline.within(FETCH_SECONDS), _turns[cast(User, request.user).pk]:
            yield
    finally:
        _fetches.release()
        deadline.postpone(time.monotonic() - start)


def _listed(pacs: Pacs, link: Mapping[str, str]) -> list[Match]:
    """Each match is checked, because a server may ignore a filter and list other patients."""
    wanted = {KEYWORDS[name]: text for name, text in link.items()}
    if link.keys() == {"instance"}:
        try:
            found = pacs.search("IMAGE", wanted, limit=MOST_FILMS).found
        except NotOffered:
            raise NotOffered("It finds an instance only if the link has its study too.") from None
    else:
        of_study = {key: text for key, text in wanted.items() if key != UID["IMAGE"]}
        pages = Lister(pacs).instances(of_study, PROJECTION_MODALITIES)
        found = [each for page in pages for each in page if _is_radiograph(each)]
    return [each for each in found if wanted.items() <= each.items()]


def _is_radiograph(instance: Match) -> bool:
    from pydicom import uid  # pydicom is slow to import.

    raw = "For Processing" in uid.UID(instance.get("SOPClassUID", ""), 0).name
    return instance.get("Modality", "CR") in PROJECTION_MODALITIES and not raw


def _fetched(
    request: HttpRequest, server: Server, pacs: Pacs, listed: list[Match], options: dict[str, Any]
) -> Films:
    """Fetches those that the user has no query of. One is decoded while the next is fetched."""
    user = cast(User, request.user)
    films = {version_of(each, server.key, *uids_of(each)): each for each in listed[:MOST_FILMS]}
    queries = {mark: _opened(request, mark, options) for mark in films}
    decoding, problem = {}, ""
    with ThreadPoolExecutor(cores()) as threads:
        for mark in [mark for mark in films if queries[mark] is None]:
            try:
                file = io.BytesIO(pacs.fetch(films[mark]))
                decoding[mark] = threads.submit(read_upload, file, user)
            except NotDelivered as error:
                problem = str(error)
            except SourceFailed:
                if decoding:
                    audit.record(request, "fetch from PACS", server=server.name, queries=[])
                raise
    with transaction.atomic():
        saved = []
        for mark, upload in decoding.items():
            try:
                queries[mark] = query = _save(request, mark, upload.result(), options)
                saved.append(query.pk)
            except UnreadableImage as error:
                problem = str(error)
        if decoding:
            audit.record(request, "fetch from PACS", server=server.name, queries=saved)
    if not (shown := [query for query in queries.values() if query]):
        raise NotDelivered(problem)
    return Films(shown, len(listed) - len(shown))


def _opened(request: HttpRequest, mark: str, options: dict[str, Any]) -> Query | None:
    """The user's query of this film. Under other options it is a new one, with the same picture."""
    opened = OpenedFilm.objects.filter(mark=mark).values("query")
    earlier = list(Query.objects.owned_by(request).filter(pk__in=opened))
    for query in earlier:
        if query.asked["options"] == options:
            return query
    if not (earlier and earlier[0].digest):
        return None
    copy = earlier[0]
    copy.pk, copy.name, copy.expires = None, "", tomorrow()
    return _save(request, mark, copy, options)


@transaction.atomic
def _save(request: HttpRequest, mark: str, source: Query | Image, options: dict[str, Any]) -> Query:
    query = Query.begin(source, options, request.user)
    query.save()
    OpenedFilm.objects.create(query=query, mark=mark)
    return query
