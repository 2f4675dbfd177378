"""What holds for the receiver, DICOMweb and the watched folder alike."""

import io
import itertools
import re

import numpy as np
import pytest
from django.apps import apps
from PIL import Image as Picture

from retrieval.archive.deletion import erase_images, erase_patients
from retrieval.archive.models import Collection, Image
from retrieval.ingest.jobs import import_now
from retrieval.ingest.models import Import
from retrieval.ingest.options import ImportOptions
from retrieval.ingest.undo import undo
from retrieval.jobs import runner
from retrieval.jobs.models import Job
from tests.archive_fixtures import fill, phantom_file, prepared
from tests.features.imaging.files import dicom, item
from tests.ingest.archives import dcm, folder_of
from tests.pacs.peers import PASSWORD, fetch, send, watch

SECRETS = ["quillfeather", "zebulon", "thistlewood", "marigold", "19310704", "1931-07", PASSWORD]


@pytest.fixture(params=["receiver", "archive", "folder"])
def deliver(request, transactional_db):
    """``deliver(*files)`` offers them as new, under names that are a patient's."""
    source, numbers = request.getfixturevalue(request.param), itertools.count()

    def by_receiver(*files):
        send(source, *files)
        source.beat()

    def by_archive(*files):
        source.files += files
        fetch()

    def by_folder(*files):
        folder_of(source, {f"Thistlewood/Marigold {next(numbers)}": data for data in files})
        watch()

    return {"receiver": by_receiver, "archive": by_archive, "folder": by_folder}[request.param]


def test_no_name_or_password_reaches_a_table_log_page_or_export(
    deliver, admin, api, as_user, caplog, capfd, data_folder
):
    caplog.set_level("DEBUG")
    who = {"PatientName": "Quillfeather^Zebulon", "PatientID": "QUILLFEATHER1"}
    who |= {"PatientBirthDate": "19310704", "StudyDescription": "Marigold Thistlewood"}
    deliver(
        dcm(1, BodyPartExamined="CHEST", **who),
        dcm(2, BodyPartExamined="ZEBULON", **who),
        dcm(3, Modality="ZEBULON", **who),
        dcm(4, Rows=400, **who),
        dcm(5, PhotometricInterpretation="ZEBULON", **who),
    )
    record, image = Import.objects.get(), Image.objects.first()
    assert [record.counts[name] for name in ("imported", "skipped", "failures")] == [2, 1, 2]

    pages = ["pacs/", "imports/", "archive/", "jobs/"]
    pages += [f"imports/{record.pk}/", f"imports/{record.pk}/report.csv", f"archive/{image.pk}/"]
    calls = ["pacs/sources", "pacs/arrivals", "jobs"]
    calls += ["images", "categories", f"imports/{record.pk}"]
    browser, program = as_user(admin), api(admin)
    answers = [browser.get(f"/{page}") for page in pages]
    answers += [program.get(f"/api/v1/{call}/") for call in calls]
    assert {answer.status_code for answer in answers} == {200}
    tables = [list(model._base_manager.values()) for model in apps.get_models()]
    # Admins are shown a failed file's name, which is read from its folder.
    failed = re.compile(rb'(<td>|"name":")Thistlewood/Marigold [34]')
    seen = [
        [failed.sub(b"", answer.getvalue()) for answer in answers],
        tables,
        caplog.text,
        capfd.readouterr(),
    ]
    seen.append([path.relative_to(data_folder) for path in data_folder.rglob("*")])
    assert [secret for secret in SECRETS if secret in str(seen).lower()] == []


def test_collection_starts_closed_and_the_erased_stay_out(deliver, radiologist, api, data_folder):
    deliver(dcm(1, PatientID="A1"), dcm(2, PatientID="B2"))
    first, second = Image.objects.order_by("pk")
    assert api(radiologist).get(f"/api/v1/images/{first.pk}/").status_code == 404
    erase_images(Image.objects.filter(pk=first.pk), None)
    erase_patients([second.patient], None)
    deliver(dcm(1, PatientID="C3"), dcm(3, PatientID="B2"), dcm(4, PatientID="A1"))
    assert Image.objects.get().patient == first.patient
    assert len(list(data_folder.glob("files/originals/*/*"))) == 1


def test_lossy_copy_of_an_erased_image_stays_out(deliver):
    def derived(seed, purpose):
        purposes = [item(CodeValue=purpose)]
        source = item(ReferencedSOPInstanceUID="1.2.7", PurposeOfReferenceCodeSequence=purposes)
        return dcm(seed, SOPInstanceUID=f"1.3.{seed}", SourceImageSequence=[source], **study)

    study = {"StudyInstanceUID": "1.2.9"}
    deliver(dcm(1, SOPInstanceUID="1.2.7", **study))
    erase_images(Image.objects.all(), None)
    deliver(dcm(2, SOPInstanceUID="1.2.7", **study), derived(3, "121320"))
    assert not Image.objects.exists()
    # One that was processed from it, and one of another study whose device repeats UIDs.
    deliver(derived(4, "121322"), dcm(5, SOPInstanceUID="1.2.7", StudyInstanceUID="1.2.10"))
    assert Image.objects.count() == 2


def test_new_image_is_categorised(deliver):
    fill(collection := Collection.objects.create(name="pacs"), regions=["chest", "skull"])
    prepared(collection, "euclidean")
    data, code = phantom_file("chest", 10)
    deliver(dicom(np.asarray(Picture.open(io.BytesIO(data)))))
    runner.run_now(Job.objects.get(key__startswith="categorise"))
    best = Image.objects.latest("pk").labels.latest("likelihood")
    assert (best.category.text, best.source) == (code, "predicted")


def test_a_days_arrivals_are_one_import_that_cannot_be_started(receiver, admin, api):
    send(receiver, dcm(1), dcm(2))
    record = Import.objects.get()
    assert record.counts["imported"] == 2
    assert api(admin).post(f"/api/v1/imports/{record.pk}/start/").status_code in (400, 409)
    assert not Job.objects.exists()


def test_undoing_an_import_keeps_what_the_pacs_has_sent_too(receiver, tmp_path):
    source = folder_of(tmp_path / "disc", {"1.dcm": dcm(1), "2.dcm": dcm(2)})
    record = import_now("disc", ImportOptions(str(source), "pacs"))
    assert send(receiver, dcm(2)) == [0]
    runner.run_now(undo(record))
    assert Image.objects.get().name == "2.dcm"
