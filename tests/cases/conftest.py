import pytest

from retrieval.archive.findings import Statement
from retrieval.archive.images import NewImage, add_images
from retrieval.archive.labels import Given
from retrieval.archive.models import Collection, Image
from retrieval.cases.hits import Hits

BROKEN, WHOLE = Statement("fracture", True), Statement("fracture", False)
CASES = {
    "a": ("arm/hand", [BROKEN], "", {"laterality": "L", "sex": "F", "study_date": "2019-03-25"}),
    "b": ("arm/hand", [WHOLE], "", {"laterality": "R", "sex": "M", "study_date": "2019-12-31"}),
    "c": ("arm/elbow", [BROKEN], "Cast in place.", {"view": "LL", "study_date": "2020-01-01"}),
    "d": ("foot", [], "Old fractures of two phalanges", {"age_band": "40-49", "sex": "F"}),
    "e": ("chest", [Statement("pleural_thickening", True)], "Ödem; no fracture", {"view": "PA"}),
    "f": ("", [], "Place of the cast", {}),
}


def add_case(collection, name, label="", findings=(), notes="", metadata=(), **fields):
    """A row without files, whose file's name is ``name`` and "_1.png"."""
    digest = name.encode().hex().ljust(64, "0")
    image = Image(path=f"{name}_1.png", digest=digest, checksum=digest, width=1, height=1, **fields)
    image.notes, image.metadata = notes, dict(metadata)
    add_images(collection, [NewImage(image, [Given(label)] if label else [], findings)])
    return image.pk


@pytest.fixture
def cases(empty):
    """By letter, the ids of CASES in the collection `default`."""
    return {
        name: add_case(empty, name, *case, split="test" if name == "a" else "")
        for name, case in CASES.items()
    }


def hits(match="", **given):
    return Hits(Collection.objects.get(name="default"), given | {"match": match}, None)


def found(match="", **given):
    """The letters of the hits."""
    images = Image.objects.filter(pk__in=hits(match, **given).ids.tolist()).order_by("pk")
    return "".join(image.path[0] for image in images)
