"""What was drawn on a mirrored film stays on its anatomy when the film is flipped."""

import pytest
from django.core.management import call_command

from retrieval.archive import history
from retrieval.archive.findings import box, statements_of
from retrieval.archive.models import Image
from retrieval.ingest.models import Import
from retrieval.review.models import Proposal
from retrieval.review.quality.filing import set_filing
from tests.archive_fixtures import add_file, phantom_file
from tests.ingest.archives import folder_of

DATA = phantom_file("chest", 0)[0]
LEFT, LOWER = box(0.125, 0.25, 0.375, 0.5), box(0.125, 0.5, 0.375, 0.75)


@pytest.fixture
def image(empty):
    return add_file(empty, DATA)


def flip(image):
    set_filing(image.collection, {image.pk: {"mirrored": True}}, None)


def draw(client, image, outline, **more):
    said = [{"name": "nodule", "present": True, "outlines": [outline]}]
    return client.post("/api/v1/findings/", {"findings": {image.pk: said}} | more, "json")


def drawn(image):
    [statement] = statements_of([image.pk])[image.pk]
    [outline] = statement.outlines
    return set(outline)


def other_side(outline):
    return {(1 - x, y) for x, y in outline}


def test_a_proposal(image, api, admin, radiologist):
    draw(api(radiologist), image, LEFT)
    flip(image)
    api(admin).post(f"/api/v1/proposals/{Proposal.objects.get().pk}/accept/")
    assert drawn(image) == other_side(LEFT)


def test_an_outline_that_an_undo_restores(image, api, admin):
    draw(api(admin), image, LEFT)
    moved = draw(api(admin), image, LOWER).json()["change"]
    flip(image)
    assert api(admin).post(f"/api/v1/changes/{moved}/undo/").status_code == 200
    assert drawn(image) == other_side(LEFT)


def test_an_outline_from_a_page_that_shows_the_former_picture_is_refused(image, api, admin):
    seen = history.last_change()
    flip(image)
    assert draw(api(admin), image, LEFT, seen=seen).status_code == 409
    assert draw(api(admin), image, LEFT, seen=history.last_change()).status_code == 200
    assert drawn(image) == set(LEFT)


def test_an_outline_that_undoing_an_import_restores(transactional_db, tmp_path):
    for name, top in ("first", 0.25), ("second", 0.5):
        table = f"file,finding,left,top,right,bottom\n1.png,nodule,0.125,{top},0.375,{top + 0.25}"
        (tmp_path / name).mkdir()
        source = folder_of(tmp_path / name, {"1.png": DATA, "boxes.csv": table.encode()})
        call_command("import_archive", source, "--update-labels")
    flip(image := Image.objects.get())
    assert drawn(image) == other_side(LOWER)
    call_command("import_archive", "--undo", Import.objects.latest("pk").pk)
    assert drawn(image) == other_side(LEFT)
