"""All that is known about a collection's images, as a table that an import reads back unchanged."""

import json
from collections.abc import Iterator, Sequence

from django.http import StreamingHttpResponse

from features.imaging.facts import facts_in, narrowest_view, view_in_label
from retrieval.archive.findings import Statement, statements_of
from retrieval.archive.identity import Patient
from retrieval.archive.label_files import EXPORTED, HASHED
from retrieval.archive.labels import Given, labels_of
from retrieval.archive.models import VOTING, Collection, Image
from retrieval.core.spreadsheets import csv_response
from retrieval.core.tables import cell_of

#: The export reads this many images at a time.
BLOCK = 2000


def labels_csv(collection: Collection) -> StreamingHttpResponse:
    """A row for each image. Predictions are left out: imported again, they would vote."""
    return csv_response(f"{collection.name}-labels.csv", list(EXPORTED), _rows(collection))


def _rows(collection: Collection) -> Iterator[list[str]]:
    images, last = collection.images.order_by("pk"), 0
    while block := list(images.filter(pk__gt=last)[:BLOCK]):
        last = block[-1].pk
        yield from (list(row.values()) for row in rows_of(block))


def rows_of(images: Sequence[Image]) -> Iterator[dict[str, str]]:
    """The cells of up to BLOCK images, by heading and in the order of the columns."""
    ids = [image.pk for image in images]
    labels, findings = labels_of(ids), statements_of(ids)
    for image in images:
        voting = [label for label in labels[image.pk] if label.source in VOTING]
        stated = [each for each in findings[image.pk] if each.source in VOTING]
        cells = _cells(image, voting, stated)
        yield {heading: cells.get(heading, "") for heading in EXPORTED}


def _cells(image: Image, labels: list[Given], findings: list[Statement]) -> dict[str, str]:
    sources, patient = [label.source for label in labels], Patient.of(image)
    hashes = patient.number if patient.local else f"{patient.key}.{patient.number}"
    outlines = {each.name: each.outlines for each in findings if each.outlines}
    return {
        # After "./", no name is taken for a formula or a comment.
        "file": image.path if image.path[:1].isalnum() else f"./{image.path}",
        "labels": cell_of([label.text for label in labels]),
        "split": image.split,
        "source": "|".join(sources if len(set(sources)) > 1 else sources[:1]),
        "patient": patient.key and HASHED + hashes,
        "study": image.study and HASHED + image.study,
        "view": narrowest_view(view_in_label(label.text) for label in labels),
        **facts_in(image.metadata),
        "findings": cell_of([each.name for each in findings if each.present]),
        "absent_findings": cell_of([each.name for each in findings if not each.present]),
        "outlines": json.dumps(outlines, ensure_ascii=False) if outlines else "",
        "notes": image.notes,
    }
