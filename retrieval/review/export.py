"""A collection's labels as a label file."""

from collections.abc import Iterator

from django.http import StreamingHttpResponse

from retrieval.archive.labels import labels_of
from retrieval.archive.models import VOTING, Collection
from retrieval.archive.spreadsheets import csv_response

BLOCK = 2000


def labels_csv(collection: Collection) -> StreamingHttpResponse:
    """A row for each image. Predicted labels are left out: imported again, they would vote."""
    header = ["file", "labels", "split", "source"]
    return csv_response(f"{collection.name}-labels.csv", header, _rows(collection))


def _rows(collection: Collection) -> Iterator[list[str]]:
    images, last = collection.images.order_by("pk").values_list("pk", "path", "split"), 0
    while block := list(images.filter(pk__gt=last)[:BLOCK]):
        labels, last = labels_of(pk for pk, _, _ in block), block[-1][0]
        for pk, path, split in block:
            voting = [label for label in labels[pk] if label.source in VOTING]
            sources = dict.fromkeys(label.source for label in voting)
            # After "./", no name is taken for a formula or a comment.
            file = path if path[:1].isalnum() else f"./{path}"
            yield [file, "|".join(label.text for label in voting), split, "|".join(sources)]
