import numpy as np
import pytest
from django.core.management import CommandError, call_command

from features.phantoms import REGIONS, phantom
from retrieval.archive.findings import statements_of
from retrieval.archive.models import Collection, Image
from retrieval.ingest.demo import BEND
from retrieval.ingest.models import Import
from tests.ingest.archives import png


@pytest.fixture(autouse=True)
def small_demo(db, monkeypatch):
    monkeypatch.setattr("retrieval.ingest.demo.PER_REGION", 1)


def test_the_demo_is_added_once_kept_synthetic_and_removed(run_import, data_folder):
    call_command("demo")
    call_command("demo")
    demo = Collection.objects.get(name="demo", synthetic=True)
    assert {category.text for category in demo.categories.filter(parent=None)} == set(REGIONS)
    assert (demo.images.count(), Import.objects.count()) == (len(REGIONS) + 4, 1)
    with pytest.raises(CommandError, match="synthetic"):
        run_import({"a.png": png(1)}, "--collection", "demo")
    call_command("demo", "--remove")
    assert (Collection.objects.count(), list(data_folder.glob("files/originals/*/*"))) == (0, [])


def test_a_real_collection_called_demo_is_left_alone(run_import):
    run_import({"a.png": png(1)}, "--collection", "demo")
    call_command("demo", "--remove")
    with pytest.raises(CommandError, match="real images"):
        call_command("demo")
    assert Image.objects.count() == 1


def test_the_demo_has_findings_with_outlines_and_unread_cases(monkeypatch):
    monkeypatch.setattr("retrieval.ingest.demo.PER_REGION", 3)
    call_command("demo")
    names = dict(Image.objects.values_list("path", "pk"))
    known = statements_of(names.values())
    fracture, plate = known[names["limbs-007.png"]]
    assert (fracture[:2], plate[:2]) == (("fracture", True), ("plate", False))
    drawn = phantom("limbs", 7, findings=["fracture"], bend=BEND).outlines["fracture"]
    assert np.allclose(fracture.outlines, [np.fliplr(drawn)], atol=1e-4)
    assert [each[:2] for each in known[names["chest-000.png"]]] == [("nodule", False)]
    assert known[names["limbs-017.png"]] == known[names["skull-000.png"]] == []
