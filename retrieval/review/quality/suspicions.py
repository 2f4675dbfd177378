"""The stored entries of the quality list: which of them wait, and who is told what."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from django.db.models import Case, Count, F, Q, QuerySet, When
from django.http import HttpRequest

from features.engine.contexts import digest
from features.quality.films import SuspicionKind
from retrieval.archive.cards import sees_names
from retrieval.archive.identity import LOOKUPS
from retrieval.archive.models import Collection, Image
from retrieval.core.batching import chunks
from retrieval.core.versions import Outdated
from retrieval.review.models import KeptCopy, Suspicion
from retrieval.review.quality.claims import Claims, claims_of

TITLES: dict[str, str] = {
    SuspicionKind.WRONG_PATIENT: "Another patient",
    SuspicionKind.MIRRORED: "Mirrored",
    SuspicionKind.WRONG_VIEW: "Wrong view",
    SuspicionKind.WRONG_BODY_PART: "Wrong body part",
    SuspicionKind.DUPLICATE: "Duplicate",
    SuspicionKind.NOT_A_RADIOGRAPH: "Not a radiograph",
}


def _waiting() -> QuerySet[Suspicion]:
    """A film is no duplicate while the one that it copies is held."""
    rows = Suspicion.objects.filter(waiting=True, image__held=False)
    return rows.exclude(kind=SuspicionKind.DUPLICATE, other__held=True)


def waiting(collection: Collection) -> QuerySet[Suspicion]:
    """Kind by kind, the surest first."""
    place = Case(*(When(kind=kind, then=at) for at, kind in enumerate(TITLES)))
    rows = _waiting().filter(collection=collection)
    return rows.select_related("image", "other", "against").order_by(place, F("score").desc(), "pk")


def waiting_by_collection() -> dict[int, int]:
    return dict(_waiting().values_list("collection").annotate(Count("pk")))


def as_seen(suspicion: Suspicion, request: HttpRequest | None) -> Suspicion:
    """Takes out the films that this user is not told about. Do not save it afterwards.

    Only admins learn whose film a misfiled one may be. A copy under another patient would tell too.
    """
    if sees_names(request):
        return suspicion
    other = suspicion.other
    tells_whose = suspicion.kind == SuspicionKind.WRONG_PATIENT or (
        suspicion.kind == SuspicionKind.DUPLICATE
        and other is not None
        and other.patient != suspicion.image.patient
    )
    if tells_whose or (other and other.held):
        suspicion.other = None
    if suspicion.against and suspicion.against.held:
        suspicion.against = None
    return suspicion


def in_words(parts: str) -> str:
    return parts.replace("|", " and ")


def sentence(kind: str, stated: str = "", likely: str = "") -> str:
    """What is suspected, in words that name no patient."""
    stated, likely = in_words(stated), in_words(likely)
    sentences: dict[str, str] = {
        SuspicionKind.WRONG_PATIENT: "It does not look like this patient's other films.",
        SuspicionKind.MIRRORED: "It looks mirrored, with left and right exchanged.",
        SuspicionKind.WRONG_VIEW: f"Its view is given as {stated}, but it looks like {likely}.",
        SuspicionKind.WRONG_BODY_PART: f"It is given as “{stated}”, but looks like “{likely}”.",
        SuspicionKind.DUPLICATE: "It seems to be the same exposure as another image.",
        SuspicionKind.NOT_A_RADIOGRAPH: "It is unlike the radiographs here, and may be none.",
    }
    return sentences[kind]


class Standing(NamedTuple):
    """How a suspicion stands with its images as they are now."""

    #: These two are explained in ``Suspicion``.
    claim: str
    basis: str
    vouched: bool


def standings(suspicions: Sequence[Suspicion]) -> list[Standing | None]:
    """None for one that names a deleted image."""
    ids = {pk for each in suspicions for pk in _named(each)}
    claims, images = claims_of(ids), dict[int, Image]()
    for some in chunks(ids, LOOKUPS):
        images |= Image.objects.only("vouched", "mirrored", "digest", "unmasked").in_bulk(some)
    there = claims.keys() & images.keys()
    return [_standing(s, claims, images) if there >= {*_named(s)} else None for s in suspicions]


def _named(suspicion: Suspicion) -> list[int]:
    return list(filter(None, [suspicion.image_id, suspicion.other_id, suspicion.against_id]))


def _standing(
    suspicion: Suspicion, claims: Mapping[int, Claims], images: Mapping[int, Image]
) -> Standing:
    image, own, kind = images[suspicion.image_id], claims[suspicion.image_id], suspicion.kind
    subjects = [image]
    doubted: dict[str, object] = {
        SuspicionKind.WRONG_PATIENT: own.patient,
        SuspicionKind.MIRRORED: image.mirrored,
        SuspicionKind.WRONG_VIEW: own.view,
        SuspicionKind.WRONG_BODY_PART: (own.parts, own.stray_part),
    }
    if kind == SuspicionKind.DUPLICATE and suspicion.other_id:
        subjects.append(images[suspicion.other_id])
        doubted[kind] = sorted(each.pk for each in subjects)
    claim = digest(str(kind), doubted.get(kind, ""))
    patients = [claims[pk].patient for pk in _named(suspicion)]
    basis = digest(claim, patients if kind == SuspicionKind.WRONG_PATIENT else [])
    return Standing(claim, basis, any(claim in each.vouched.get(kind, ()) for each in subjects))


def refresh(images: Sequence[int]) -> None:
    """Settles or reopens the entries that name these images, without waiting for a check."""
    named = Q(image__in=images) | Q(other__in=images) | Q(against__in=images)
    rows = list(Suspicion.objects.filter(named))
    for row, now in zip(rows, standings(rows), strict=True):
        row.waiting = now is not None and now.basis == row.basis and not now.vouched
    Suspicion.objects.bulk_update(rows, ["waiting"], batch_size=LOOKUPS)


def replace(collection: Collection, checked: Sequence[int], found: Iterable[Suspicion]) -> None:
    """Makes ``found`` the entries of the checked images. Call it under the collection's lock."""
    new = list({(each.image_id, each.kind): each for each in found}.values())
    old: dict[tuple[int, str], Suspicion] = {}
    for some in chunks({*checked, *(each.image_id for each in new)}, LOOKUPS):
        old |= {(row.image_id, row.kind): row for row in Suspicion.objects.filter(image__in=some)}
    rechecked, kept, added = set(checked), [], []
    outdated = {row.pk for row in old.values() if row.image_id in rechecked}
    for each, now in zip(new, standings(new), strict=True):
        if now is None:
            continue
        each.collection, each.claim, each.basis = collection, now.claim, now.basis
        each.waiting = not now.vouched
        before = old.get((each.image_id, each.kind))
        if before and _essence(before) == _essence(each):
            each.pk = before.pk
            outdated.discard(before.pk)
            kept.append(each)
        else:
            outdated |= {before.pk} if before else set()
            added.append(each)
    for some in chunks(outdated, LOOKUPS):
        Suspicion.objects.filter(pk__in=some).delete()
    Suspicion.objects.bulk_update(kept, ["score", "waiting", "against", "other"], batch_size=100)
    Suspicion.objects.bulk_create(added)


def _essence(suspicion: Suspicion) -> tuple[object, ...]:
    """All that decides what its correction does."""
    return suspicion.basis, suspicion.stated, suspicion.likely


def keep_a_copy(leaving: Sequence[int], sets: Iterable[Sequence[int]] = ()) -> None:
    """Raises Outdated if holding or deleting these would leave no copy of a duplicate in sight.

    Notes the copies that stay, as nothing else tells later that they had duplicates. ``sets`` are
    further duplicates besides those in the list. Call it inside the transaction that removes them.
    """
    from scipy.cluster.hierarchy import DisjointSet  # Slow to load, and seldom needed.

    home = Image.objects.filter(pk=leaving[0]).values("collection")
    listed = Suspicion.objects.filter(
        collection__in=home, kind=SuspicionKind.DUPLICATE, other__isnull=False
    )
    kept = KeptCopy.objects.filter(image__collection__in=home)
    joined = DisjointSet(kept.values_list("pk", flat=True))
    for members in (*sets, *listed.values_list("image", "other")):
        for pk in members:
            joined.add(pk)
            joined.merge(members[0], pk)
    gone = set(leaving)
    for copies in (each for each in joined.subsets() if not gone.isdisjoint(each)):
        shown = Image.objects.filter(pk__in=copies - gone, held=False)
        if not (staying := list(shown.values_list("pk", flat=True))):
            raise Outdated(
                f"No copy of image {min(copies & gone)} would be left, so nothing was done. One of "
                "a set of duplicates must stay. To delete that one too, use its own page."
            )
        KeptCopy.objects.bulk_create((KeptCopy(pk=pk) for pk in staying), ignore_conflicts=True)
