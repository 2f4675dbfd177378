import io
from pathlib import Path

import numpy as np
import pytest
from django.core.management import CommandError
from django.db import connection

from retrieval.archive.files import read, thumbnail_name
from retrieval.archive.identity import pseudonym
from retrieval.archive.images import delete_images
from retrieval.archive.models import Collection, Image, Tombstone
from retrieval.evaluation.matrices import ids_of
from retrieval.evaluation.models import Run
from retrieval.jobs.runner import run_now
from retrieval.operations import jobs
from retrieval.operations.jobs import submit_due
from retrieval.operations.verification import verify
from retrieval.pipeline.encoding import HEADER
from retrieval.pipeline.matrices import open_matrix, save_matrix
from retrieval.pipeline.models import Fit
from retrieval.pipeline.roster import numbers
from retrieval.search.queries import read_upload
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.ingest.archives import dcm, folder_of
from tests.operations.contents import answer, files, is_erased, tables
from tests.operations.test_identity import command

PATIENT = pseudonym("north|4711")


@pytest.fixture
def patient(small):
    """Two images of a patient, and a copy of one in another collection that lacks the patient."""
    data = [phantom_file("spine", seed)[0] for seed in (0, 1)]
    own = [add_file(small, each, patient=PATIENT).pk for each in data]
    return [*own, add_file(Collection.objects.create(name="teaching"), data[0]).pk]


def traces(image, data):
    large = [bytes(f.value)[HEADER.size :] for f in image.features.all() if len(f.value) > 500]
    texts = [text.encode() for text in (image.digest, image.checksum, "Mustermann")]
    key = numbers([image.digest]).tobytes()
    return [*texts, *large, key, data[-500:], read(thumbnail_name(image.digest))[-300:]]


def holders(needles, *folders):
    """The tables and files that hold one of them."""
    cells = {
        table: b"".join(c if isinstance(c, bytes) else str(c).encode() for r in rows for c in r)
        for table, rows in tables().items()
    }
    for folder in folders:
        cells |= {name: name.encode() + data for name, data in files(folder).items()}
    return [name for name, data in cells.items() if any(needle in data for needle in needles)]


def test_deleted_patient_is_in_no_table_and_no_file(transactional_db, small, data_folder, tmp_path):
    data = dcm(1, PatientID="4711", IssuerOfPatientID="north", Modality="CR")
    command("import_archive", folder_of(tmp_path / "in", {"Mustermann.dcm": data}))
    image = Image.objects.get(patient=PATIENT)
    prepared(small, "distorted-tangent")
    command("evaluate", "--experiment", "euclidean")
    read_upload(io.BytesIO(data), None).save()
    read_upload(io.BytesIO(dcm(2, PatientID="4711", IssuerOfPatientID="north")), None).save()
    answer()
    needles = traces(image, data)
    assert len(holders(needles, data_folder)) > 6

    assert command("delete_patient", "4711", "--issuer", "north") == {"images": [image.pk]}
    database = connection.settings_dict["NAME"]
    beside = [Path(database).parent] if connection.vendor == "sqlite" else []
    assert holders(needles, data_folder, *beside) == []
    assert holders([PATIENT.encode()]) == ["archive.Tombstone"]
    assert not Run.objects.filter(stale=True).exists()
    assert len(answer("distorted-tangent")[0]) == 8
    assert verify() == []
    assert is_erased(image.digest, "")
    assert is_erased("another picture", PATIENT)
    assert not is_erased("another picture", "")

    command("import_archive", tmp_path / "in")
    assert Image.objects.filter(patient=PATIENT).exists()


def test_fits_that_saw_the_image_are_replaced(small):
    before = set(Fit.objects.values_list("context", flat=True))
    command("delete_images", Image.objects.earliest("pk").pk)
    after = set(Fit.objects.values_list("context", flat=True))
    assert len(after) == len(before) > 0
    assert not after & before
    assert len(answer()[0]) == 7


def test_uploaded_matrix_loses_the_row_and_column(transactional_db, small, data_folder):
    ids = np.array(sorted(Image.objects.values_list("pk", flat=True))[:3])
    matrix = save_matrix("outside", [small], ids, ids, [np.arange(9.0).reshape(3, 3)])
    command("delete_images", ids[1])
    matrix.refresh_from_db()
    assert open_matrix(matrix).tolist() == [[0, 2], [6, 8]]
    assert [side.tolist() for side in ids_of(matrix)] == [[ids[0], ids[2]]] * 2
    assert len(files(data_folder / "files/matrices")) == 1


def test_another_node_erases_its_own_index(small, settings, tmp_path, data_folder):
    image = Image.objects.earliest("pk")
    needles = traces(image, phantom_file("chest", 0)[0])
    settings.IRMA_INDEX_DIR = tmp_path / "deleting node"
    command("delete_images", image.pk)
    assert holders(needles, data_folder)
    settings.IRMA_INDEX_DIR = data_folder / "index"
    jobs.sweep_if_changed()
    assert holders(needles, data_folder) == []


def test_plain_deletion_as_in_an_undo_is_cleared_up_without_a_tombstone(small):
    delete_images(small, [Image.objects.earliest("pk").pk])
    assert run_now(submit_due()).state == "done"
    assert submit_due() is None
    assert not Tombstone.objects.exists()


def test_page_shows_the_patients_images_and_deletes_them(patient, admin, as_user):
    client = as_user(admin)
    assert "No image has" in client.post("/status/patients/", {"patient_id": "4712"}).text
    page = client.post("/status/patients/", {"patient_id": "4711", "issuer": "north"}, follow=True)
    assert "has 3 images" in page.text
    assert "Images deleted: 3" in client.post(page.request["PATH_INFO"], follow=True).text
    assert Image.objects.count() == 8


def test_api_deletes_a_patient_or_an_image_for_good(patient, admin, api):
    client, url, other = api(admin), "/api/v1/patients/delete/", Image.objects.earliest("pk")
    assert client.post(url, {}).status_code == 400
    assert client.post(url, {"image": other.pk}).status_code == 404  # It has no patient.
    assert client.post(url, {"image": patient[0]}).json() == {"images": patient}
    assert client.delete(f"/api/v1/images/{other.pk}/").status_code == 204
    assert is_erased(other.digest, "")
    assert Image.objects.count() == 7


def test_dry_run_and_a_wrong_id_delete_nothing(patient):
    assert command("delete_patient", "--image", patient[1], "--dry-run") == {"images": patient}
    with pytest.raises(CommandError, match="Nothing was deleted"):
        command("delete_images", patient[0], 10**30)
    assert Image.objects.count() == 11
