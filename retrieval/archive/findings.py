"""Reading and storing the findings of images."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from retrieval.archive.models import LONGEST_FINDING, Finding


def finding_text(text: str) -> str:
    """A finding as it is stored, so that "Fracture" and "fracture" are one tag."""
    return text.lower()[:LONGEST_FINDING]


def findings_of(images: Iterable[int]) -> dict[int, list[str]]:
    found = defaultdict(list)
    rows = Finding.objects.filter(image__in=list(images)).values_list("image", "text")
    for image, text in sorted(rows):
        found[image].append(text)
    return found


def add_findings(findings: Mapping[int, Iterable[str]]) -> None:
    """For images that have none."""
    Finding.objects.bulk_create(
        Finding(image_id=image, text=text) for image, texts in findings.items() for text in texts
    )
