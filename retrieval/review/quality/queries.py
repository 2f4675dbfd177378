"""Warns of a query whose header or stated patient disagrees with its picture."""

from contextlib import suppress
from typing import Any

import numpy as np
from django.db.models import Q
from numpy.typing import NDArray

from features.engine.executor import Model, StepFailed, Values, compute, turned
from features.engine.methods import Unavailable
from features.engine.network import ROOT
from features.engine.values import References
from features.quality import checks
from features.quality.films import SuspicionKind
from features.quality.network import quality_plan
from retrieval.archive.models import Collection, Image
from retrieval.jobs.runner import run_now
from retrieval.pipeline.encoding import unpack
from retrieval.pipeline.models import Feature
from retrieval.pipeline.signatures import checks_encoder, stored_steps
from retrieval.review.models import QualityCheck, Suspicion
from retrieval.review.quality.checker import films_of, fit_of, state_of, stated_by
from retrieval.review.quality.checks import submit
from retrieval.review.quality.claims import Claims, claims_of
from retrieval.review.quality.suspicions import sentence
from retrieval.search.models import Query
from retrieval.search.services import Result

KINDS = (
    SuspicionKind.WRONG_PATIENT,
    SuspicionKind.MIRRORED,
    SuspicionKind.WRONG_VIEW,
    SuspicionKind.WRONG_BODY_PART,
)
#: A query is compared with this many of its patient's newest films.
MOST_FILMS = 20
#: A kind, with what is stated and what is likely.
Doubt = tuple[str, str, str]


def warnings_for(result: Result) -> list[dict[str, str]]:
    """Those of the first example. None of them says whose film it may be."""
    source, doubts = result.examples[0][0].source, list[Doubt]()
    if isinstance(source, Image):
        doubts = _listed(source)
    elif _states_something(source) or not result.unfamiliar:
        with suppress(QualityCheck.DoesNotExist, StepFailed, Unavailable):
            doubts = _checked(source, result)
    return [{"kind": str(doubt[0]), "text": sentence(*doubt)} for doubt in doubts]


def prepare_for(query: Query, collection: Collection) -> None:
    """A command fits the checks for the first file that states something, if no worker has."""
    if _states_something(query) and checks_encoder(collection) and not state_of(collection):
        run_now(submit(collection))


def _states_something(query: Query) -> bool:
    return bool(query.patient or query.metadata.keys() & {"view", "body_part"})


def _listed(image: Image) -> list[Doubt]:
    rows = Suspicion.objects.filter(image=image, waiting=True, kind__in=KINDS).order_by("pk")
    return list(rows.values_list("kind", "stated", "likely"))


def _checked(query: Query, result: Result) -> list[Doubt]:
    collection, stated = result.search.collection, Claims.of(query.patient, query.metadata)
    if not (encoder := checks_encoder(collection)):
        return []
    model = Model(quality_plan(encoder))
    values, steps = _shared_values(model, result), stored_steps(model.plan)
    # A picture that states nothing can only be mirrored, which is worth no pass of the encoder.
    encoded = any("encoder" in model.plan[name].settings for name in values if name != ROOT)
    if not (encoded or _states_something(query)):
        return []
    if not (state := state_of(collection)):
        return []
    films, others = _films_of_patient(collection, query, model)
    # What the header leaves out is taken from the likeliest category, to know what to compare.
    likely = Claims.of("", {}, [each.category for each in result.posteriors[:1]])
    claims = stated._replace(
        patient=others[0].patient if others else stated.patient,
        parts=stated.parts or likely.parts,
        view=stated.view or likely.view,
    )
    features = {}
    for name in steps:
        data = np.stack([*(film[name] for film in films), compute(model.plan, name, values)])
        features[name] = References[Any](data, np.arange(len(data)))
    fit, row = fit_of(state.uuid), np.array([len(films)])
    compared = films_of(features, [*others, claims], encoder)
    if not (_states_something(query) or checks.may_be_mirrored(fit, compared, row)):
        return []
    found = checks.check(fit, compared, row)
    doubts = [(each.kind, stated_by(stated, each.kind), each.suggestion) for each in found]
    # A view or a body part that nobody has stated cannot be wrong.
    return [(kind, own, new) for kind, own, new in doubts if kind in KINDS and (own or not new)]


def _shared_values(model: Model, result: Result) -> Values:
    """What the search has computed already. Its film brings its pass of the encoder along."""
    answer, (example, turn) = result.answer, result.examples[0]
    theirs = Model(answer.plan).contexts
    known = {theirs[name].key: value for name, value in answer.values.items() if name in theirs}
    values = {name: known[c.key] for name, c in model.contexts.items() if c.key in known}
    return values if ROOT in values else values | {ROOT: turned(example.picture, turn)}


def _films_of_patient(
    collection: Collection, query: Query, model: Model
) -> tuple[list[dict[str, NDArray[Any]]], list[Claims]]:
    """Their features by step, and their claims. The query's own picture would prove nothing."""
    if not query.patient:
        return [], []
    # A header's id without an issuer also means the patient who has that id in a table.
    same = Q(patient=query.patient) | Q(patient_number=query.patient, local_patient=True)
    theirs = Image.objects.filter(same, held=False).order_by("-pk")
    ids = [
        pk
        for pk, home, *digests in theirs.values_list("pk", "collection", "digest", "unmasked")
        if home == collection.pk and query.digest not in digests
    ][:MOST_FILMS]
    names = {model.contexts[name].key: name for name in stored_steps(model.plan)}
    films = {pk: dict[str, NDArray[Any]]() for pk in ids}
    rows = Feature.objects.filter(image__in=ids, context__key__in=names)
    for pk, key, value in rows.values_list("image", "context__key", "value"):
        films[pk][names[key]] = unpack(bytes(value))
    claims = claims_of(pk for pk in ids if len(films[pk]) == len(names))
    return [films[pk] for pk in claims], list(claims.values())
