"""Evaluations of a collection's findings: their job, their stored result and its images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db import transaction
from django.http import Http404, HttpRequest
from django.shortcuts import get_object_or_404

from features.encoder import fingerprint
from features.engine.values import Rows
from features.errors import UserError
from features.evaluation.findings import LeftOut, cross_validate, related_images, summary
from features.findings.network import encoder_of, findings_plan
from features.findings.readings import PRESENT, SAMPLE
from retrieval.archive.cards import Card, ShownOutline, cards, outlines
from retrieval.archive.findings import Statement, box, finding_text, statements_of
from retrieval.archive.models import Image
from retrieval.core.batching import chunks
from retrieval.core.requests import id_in
from retrieval.evaluation.models import FindingsRun
from retrieval.evaluation.options import read_protocol
from retrieval.jobs import runner
from retrieval.pipeline.encoding import pack_fit, unpack_fit
from retrieval.pipeline.readings import CHUNK, load_features, plan_for, readings_of
from retrieval.pipeline.roster import DELETED, current_digests
from retrieval.pipeline.store import DatabaseStore

#: With more outlined findings than this, a sample of them is read, which bounds the memory.
MOST_OUTLINES = 4096
#: The ways to choose among the images that were read for a finding, with their headings.
KINDS = {
    "present": "With it, the least likely first",
    "absent": "Without it, the likeliest first",
    "touched": "The place touches an outline",
    "missed": "The place misses",
}


def start(given: Mapping[str, Any], request: HttpRequest | None = None) -> FindingsRun:
    """Queues one. ``given`` holds ``FindingsOptions``."""
    protocol = read_protocol(given, request)
    if not readings_of(protocol.collection).names:
        raise UserError(
            f"No image in {protocol.collection} has a finding that a person stated. "
            "Import a table that lists findings, or mark some on the images' pages."
        )
    encoder = given.get("encoder") or encoder_of(plan_for(protocol.collection))
    fingerprint(encoder)  # A missing encoder is refused now, and not by the job.
    return FindingsRun.queue("evaluate-findings", protocol, request, encoder=encoder)


def compute(job: runner.Run, run: FindingsRun) -> dict[str, Any]:
    """Returns the fields to store."""
    readings, store = readings_of(run.collection), DatabaseStore([run.collection], job.report)
    if not readings.names:
        raise UserError(f"No image in {run.collection} has a finding any more.")
    # A patient and a copy may be linked through an image that the sample leaves out.
    everything = readings.images
    patients = related_images(everything, store.copies(everything))
    if len(readings) > SAMPLE or len(readings.outlines) > MOST_OUTLINES:
        readings = readings.sample()
    textures, readings = load_features(store, findings_plan(run.encoder), readings)
    polygons = {
        (image, each.name): each.outlines
        for some in chunks(list(readings.films), CHUNK)
        for image, statements in statements_of(some).items()
        for each in statements
    }
    patients = patients[everything.ids.searchsorted(readings.images.ids)]
    return _stored(cross_validate(textures, readings, patients, polygons, job.report), 0)


def _stored(left_out: LeftOut, deleted: int) -> dict[str, Any]:
    """The fields of a run, without the images that have been deleted."""
    left = left_out.only(left_out.ids[current_digests(left_out.ids) != DELETED])
    figures = summary(left) | {"deleted": deleted + len(left_out.ids) - len(left.ids)}
    return {"figures": figures, "outcomes": pack_fit(vars(left))}


def outcomes_of(run: FindingsRun) -> LeftOut:
    if not run.figures:
        raise Http404("This evaluation has no result yet.")
    return LeftOut(**unpack_fit(bytes(run.outcomes or b"")))


def pruned(run: FindingsRun) -> FindingsRun:
    """The run without the images that were deleted since."""
    if not (run.stale and run.figures):
        return run
    row = FindingsRun.objects.filter(pk=run.pk)
    with transaction.atomic():
        for locked in row.select_for_update().filter(stale=True):
            row.update(stale=False, **_stored(outcomes_of(locked), locked.figures["deleted"]))
    run.refresh_from_db(fields=["figures", "outcomes", "stale"])
    return run


def run_for(request: HttpRequest, pk: int | str) -> FindingsRun:
    return pruned(get_object_or_404(FindingsRun.visible_to(request), pk=id_in(str(pk))))


def caveats(run: FindingsRun) -> list[str]:
    found, figures = [], run.figures
    if run.collection.synthetic:
        found.append("These images were drawn, so the figures say nothing about radiographs.")
    if figures["patients"] == figures["images"]:
        found.append(
            "No two images are known to be of one patient. If some are, the figures are too good."
        )
    if figures["sampled"]:
        found.append("The images are a sample, and each counts for those that it stands for.")
    if marked := [each["finding"] for each in figures["findings"] if not each["absent"]]:
        found.append(f"No image is known to be without {', '.join(marked)}, so it has no AUC.")
    if figures["deleted"]:
        found.append(f"Images that were deleted since, and no longer count: {figures['deleted']}.")
    return found


@dataclass(frozen=True)
class ScoredImage:
    """One image, as a finding's model saw it."""

    image: Image
    card: Card
    present: bool
    probability: float
    #: The place that the model showed, and whether it touched. None unless the image is outlined.
    box: list[float] | None
    touches: bool | None
    #: That place, and the finding's outlines as they are now.
    drawn: list[ShownOutline]


class ScoredImages:
    """The images behind a figure. ``filters`` has ``finding``, and may narrow it."""

    def __init__(self, run: FindingsRun, filters: Mapping[str, str]) -> None:
        self.left_out, self.name = outcomes_of(run), finding_text(filters.get("finding", ""))
        if self.name not in (names := self.left_out.names.tolist()):
            raise Http404("This evaluation has no such finding.")
        self.finding = names.index(self.name)
        self.places = self.left_out.places[self.left_out.places["finding"] == self.finding]
        self.rows = self._selected(filters).tolist()

    def _selected(self, filters: Mapping[str, str]) -> Rows:
        left_out, only = self.left_out, filters.get("only")
        rows = left_out.ranked(self.finding)
        if number := filters.get("bin"):
            bins = {str(at): own for at, own in enumerate(left_out.bins(self.finding))}
            if number not in bins:
                raise UserError(f"A bin is a number from 0 to {len(bins) - 1}.")
            rows = bins[number][::-1]
        if "category" in filters:
            rows = rows[left_out.category_names[left_out.categories[rows]] == filters["category"]]
        if not only:
            return rows
        if only not in KINDS:
            raise UserError(f"Choose one of: {', '.join(KINDS)}.")
        if only in ("touched", "missed"):
            images = self.places["image"][self.places["touches"] == (only == "touched")]
            return rows[np.isin(left_out.ids[rows], images)]
        present = left_out.states[rows, self.finding] == PRESENT
        return rows[present][::-1] if only == "present" else rows[~present]

    def shown(self, rows: Sequence[int], request: HttpRequest) -> list[ScoredImage]:
        """Give it one page of rows at a time."""
        ids = self.left_out.ids[list(rows)].tolist()
        images = Image.objects.visible_to(request).only("width", "height").in_bulk(ids)
        named, stated, found = cards(ids, request), statements_of(ids), []
        for row, pk in zip(rows, ids, strict=True):
            if pk not in images or pk not in named:
                continue
            drawn, place, touches = [s for s in stated[pk] if s.name == self.name], None, None
            for own in self.places[self.places["image"] == pk]:
                touches = bool(own["touches"])
                if np.isfinite(own["box"]).all():
                    place = own["box"].tolist()
                    drawn.append(Statement(self.name, True, "predicted", [box(*place)]))
            present = bool(self.left_out.states[row, self.finding] == PRESENT)
            chance = float(self.left_out.probabilities[row, self.finding])
            found.append(
                ScoredImage(images[pk], named[pk], present, chance, place, touches, outlines(drawn))
            )
        return found
