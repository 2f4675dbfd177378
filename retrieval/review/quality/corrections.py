"""What an admin does about an entry of the quality list. Each decision is one change of filing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from typing import Any, cast

from django.http import HttpRequest

from features.codes import Level
from features.codes.regions import region_of_words
from features.errors import UserError
from features.imaging.facts import view_named
from features.quality.films import SuspicionKind
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive.categories import class_of, key_of
from retrieval.archive.changes import one_writer
from retrieval.archive.identity import Patient, with_copies
from retrieval.archive.models import Edit, Image, Source
from retrieval.archive.upgrade import identify_studies
from retrieval.core.versions import Outdated
from retrieval.review.decisions import checked_labels
from retrieval.review.models import Suspicion
from retrieval.review.quality.claims import claims_of, label_with_view, part_in, usual_label
from retrieval.review.quality.filing import Filing, filing_of, set_filing
from retrieval.review.quality.suspicions import keep_a_copy, standings

#: By image id.
Filings = dict[int, Filing]


class Remedy(StrEnum):
    RIGHT = "right"
    MOVE = "move"
    DETACH = "detach"
    FLIP = "flip"
    SET_VIEW = "set-view"
    RELABEL = "relabel"
    REMOVE = "remove"
    REMOVE_OTHER = "remove-other"


#: The corrections of each kind. "This is right" can be said of any.
REMEDIES: dict[str, tuple[Remedy, ...]] = {
    SuspicionKind.WRONG_PATIENT: (Remedy.MOVE, Remedy.DETACH),
    SuspicionKind.MIRRORED: (Remedy.FLIP,),
    SuspicionKind.WRONG_VIEW: (Remedy.SET_VIEW,),
    SuspicionKind.WRONG_BODY_PART: (Remedy.RELABEL,),
    SuspicionKind.DUPLICATE: (Remedy.REMOVE, Remedy.REMOVE_OTHER),
    SuspicionKind.NOT_A_RADIOGRAPH: (Remedy.REMOVE,),
}


@dataclass(frozen=True)
class Correction:
    suspicion: Suspicion
    #: A patient's id, a view or a label, in place of the suggested one.
    value: str
    issuer: str

    @property
    def image(self) -> Image:
        return self.suspicion.image


def decide(
    request: HttpRequest, entry: int, action: str, value: str = "", issuer: str = ""
) -> Edit:
    """Raises Outdated unless the entry still waits, and says what it said when it was listed."""
    rows = Suspicion.objects.filter(pk=entry)
    identify_studies(Image.objects.filter(pk__in=rows.values("image")))
    with one_writer():
        suspicion = rows.filter(image__held=False).select_related("image", "other").first()
        now = standings([suspicion])[0] if suspicion else None
        if not (suspicion and now) or now.vouched or now.basis != suspicion.basis:
            raise Outdated(
                "That entry has been settled or has changed since you saw it, so nothing was done. "
                "Look at the list as it is now."
            )
        if action not in (allowed := (*REMEDIES[suspicion.kind], Remedy.RIGHT)):
            raise UserError(f"For this entry, choose one of: {', '.join(allowed)}.")
        wanted = _FILINGS[action](Correction(suspicion, value.strip(), issuer.strip()))
        edit = set_filing(suspicion.collection, wanted, cast(User, request.user))
        audit.record(
            request, "correct filing", images=sorted(wanted), kind=suspicion.kind, decision=action
        )
    return edit


def _vouch(asked: Correction) -> Filings:
    vouched, kind = asked.image.vouched, asked.suspicion.kind
    claims = [*vouched.get(kind, ()), asked.suspicion.claim]
    return {asked.image.pk: {"vouched": vouched | {kind: claims}}}


def _copies(image: Image) -> list[Image]:
    """The same picture in all collections, as it has the same fault in each."""
    return with_copies([image], everywhere=True)


def _move(asked: Correction) -> Filings:
    if asked.value:
        patient, film = _typed_patient(asked)
    elif (film := asked.suspicion.other) and film.patient:
        patient = Patient.of(film)
    else:
        raise UserError("Give the id of the patient whose film it is.")
    if (film.patient if film else patient.key_in(asked.image.collection)) == asked.image.patient:
        raise UserError("It is filed under that patient already.")
    return _refiled(asked.image, patient, film.metadata if film else {})


def _typed_patient(asked: Correction) -> tuple[Patient, Image | None]:
    """And their newest film. Without an issuer, the id means this collection's patient."""
    if not (asked.value + asked.issuer).isprintable() or "|" in asked.issuer:
        raise UserError("A patient's id and its issuer are printable text, the latter without |.")
    patient = Patient.from_table(asked.value, asked.issuer)
    films = asked.image.collection.images.filter(patient_number=patient.number).order_by("pk")
    known = {
        each.patient: each for each in films if not asked.issuer or each.patient == patient.key
    }
    if len(known) > 1:
        raise UserError(f"{len(known)} patients have this id. Give its issuer too.")
    film = next(iter(known.values()), None)
    return (Patient.of(film) if film else patient), film


def _detach(asked: Correction) -> Filings:
    return _refiled(asked.image, Patient(), {})


def _refiled(image: Image, patient: Patient, theirs: Mapping[str, str]) -> Filings:
    """The sex and the age were the wrong patient's, so they go unless the new one has them."""
    wrong, filings = Patient.of(image), {}
    for copy in _copies(image):
        if copy.patient and Patient.of(copy).agrees_with(wrong):
            age = copy.metadata.get("age_band", "")
            age = age if age == theirs.get("age_band") else ""
            filing = _with_facts(copy, sex=theirs.get("sex", ""), age_band=age)
            overruled = {"patient": list(Patient.of(copy))} | filing["overruled"]
            filings[copy.pk] = filing | {"patient": list(patient), "overruled": overruled}
    return filings


def _with_facts(image: Image, **facts: str) -> Filing:
    """What was overruled first stays noted, because that is what the file says."""
    now = filing_of(image)["facts"]
    replaced = {key: now[key] for key, value in facts.items() if value != now[key]}
    return {"facts": now | facts, "overruled": replaced | image.overruled}


def _flip(asked: Correction) -> Filings:
    return {copy.pk: {"mirrored": not asked.image.mirrored} for copy in _copies(asked.image)}


def _set_view(asked: Correction) -> Filings:
    if not (view := view_named(asked.value or asked.suspicion.likely)):
        raise UserError("Give a view, such as PA, AP or lateral.")
    image, labels = asked.image, {}
    for text, *rest in filing_of(image)["labels"]:
        new = label_with_view(image.collection, text, view)
        labels[new] = [text, *rest] if new == text else _confirmed(new)
    return {image.pk: _with_labels(image, list(labels.values()), view=view)}


def _with_labels(image: Image, labels: list[list[Any]], **facts: str) -> Filing:
    """The labels that it had are noted as overruled, so that no import puts them back."""
    filing: Filing = _with_facts(image, **facts) | {"labels": labels}
    old = {key_of(text) for text, *_ in filing_of(image)["labels"]}
    if wrong := old - {key_of(text) for text, *_ in labels}:
        filing["overruled"]["labels"] = sorted(wrong.union(image.overruled.get("labels", ())))
    return filing


def _confirmed(label: str) -> list[object]:
    return [label, Source.CONFIRMED.value, 1.0]


def _relabel(asked: Correction) -> Filings:
    image, suspicion = asked.image, asked.suspicion
    labels = checked_labels([asked.value]) or [
        _label_for(image, part) for part in suspicion.likely.split("|")
    ]
    header, facts = image.metadata.get("body_part", ""), {}
    agrees = region_of_words(header) in [class_of(text, Level.REGION) for text in labels]
    if header and (header.casefold() == suspicion.stated or not agrees):
        facts["body_part"] = part_in(labels[0]).upper()
    return {image.pk: _with_labels(image, list(map(_confirmed, labels)), **facts)}


def _label_for(image: Image, part: str) -> str:
    """The image's own label if only its header was wrong, or else the collection's usual one."""
    own = (text for text, *_ in filing_of(image)["labels"])
    right = (text for text in own if part in (part_in(text), class_of(text, Level.REGION)))
    views = claims_of([image.pk])[image.pk].view, None
    usual = (usual_label(image.collection, part, view) for view in views)
    return next(filter(None, chain(right, usual)), part)


def _remove(asked: Correction) -> Filings:
    """It is held, which can be undone. Its own page deletes it for good."""
    if asked.suspicion.kind == SuspicionKind.DUPLICATE:
        keep_a_copy([asked.image.pk])
    return {asked.image.pk: {"held": True}}


def _remove_other(asked: Correction) -> Filings:
    other = asked.suspicion.other
    if other is None or other.held:
        raise Outdated("The other image has been removed already, so nothing was done.")
    keep_a_copy([other.pk])
    return {other.pk: {"held": True}}


_FILINGS: dict[str, Callable[[Correction], Filings]] = {
    Remedy.RIGHT: _vouch,
    Remedy.MOVE: _move,
    Remedy.DETACH: _detach,
    Remedy.FLIP: _flip,
    Remedy.SET_VIEW: _set_view,
    Remedy.RELABEL: _relabel,
    Remedy.REMOVE: _remove,
    Remedy.REMOVE_OTHER: _remove_other,
}
