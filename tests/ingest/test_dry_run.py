"""A dry run gives the counts of the import, and leaves no trace."""

import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from features.phantoms import phantom
from retrieval.archive.deletion import erase_images
from retrieval.archive.models import Image
from retrieval.ingest.models import Import, Stage
from tests.features.imaging.files import dicom
from tests.ingest.archives import folder_of, png


def film(region, uid, **header):
    pixels = phantom(region, 1, side=96).pixels.astype(np.uint16) * 16
    return dicom(pixels, StudyInstanceUID=f"1.2.{uid}", SOPInstanceUID=f"1.3.{uid}", **header)


FIRST = {
    "a": film("chest", 1, PatientID="A", BodyPartExamined="CHEST"),
    "b": film("skull", 2, PatientID="B"),
}
LATER = {
    "c-window": film("chest", 1, WindowCenter=2000, WindowWidth=2400, BodyPartExamined="HAND"),
    "d-same-uids": film("spine", 1),
    "e-other-patient": film("skull", 2, PatientID="C", BodyPartExamined="SKULL"),
    "f-burned-in": film("abdomen", 3, BurnedInAnnotation="YES"),
    "g-same-file": FIRST["a"],
}


@pytest.fixture
def both(run_import, data_folder):
    """Checks the dry run against the import that follows it, and gives their counts."""

    def stored_files():
        return sorted(data_folder.glob("files/**/*"))

    def run(source, *flags):
        before = stored_files()
        with CaptureQueriesContext(connection) as queries:
            dry = run_import(source, "--dry-run", *flags)
        assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
        assert stored_files() == before
        real = run_import(source, *flags)
        del real["id"], real["collection"]
        assert {name: dry[name] for name in real} == real
        return real

    return run


@pytest.mark.parametrize("batch", [1, 60])
@pytest.mark.parametrize("first_is_stored", [False, True])
def test_copies_are_told_by_instance_file_and_pixels(
    both, run_import, monkeypatch, batch, first_is_stored
):
    monkeypatch.setattr("retrieval.ingest.reader.BATCH", {"files": batch, "size": 1 << 30})
    if first_is_stored:
        run_import(FIRST)
    counts = both(LATER if first_is_stored else FIRST | LATER)
    assert (counts["imported"], counts["duplicates"]) == (2 if first_is_stored else 4, 3)
    once = "repeated_uids", "held", "relabelled", "label_conflicts", "patient_conflicts"
    assert {name: counts[name] for name in once} == dict.fromkeys(once, 1)


def test_a_picture_that_is_masked_in_another_collection_is_held(both, run_import):
    run_import({"1.png": png(1)})
    Image.objects.update(masks=[[0, 0, 0.1, 0.1]])
    assert both({"1.png": png(1), "2.png": png(2)}, "--collection", "other")["held"] == 1


@pytest.mark.parametrize(("stage", "skipped"), [(Stage.DONE, 0), (Stage.STARTED, 1)])
def test_only_a_stopped_import_keeps_out_what_was_deleted_since(
    both, run_import, tmp_path, stage, skipped
):
    source = folder_of(tmp_path / "in", {"1.png": png(1)})
    run_import(source)
    Import.objects.update(stage=stage)
    Import.objects.get().job.delete()
    erase_images(Image.objects.all(), None)
    counts = both(source)
    assert (counts["skipped"], counts["imported"]) == (skipped, 1 - skipped)
