from pydicom import uid

from retrieval.archive.models import Image
from tests.features.imaging.files import dataset, written
from tests.ingest.archives import dcm, png


def test_a_patients_disc_gives_its_radiographs_and_no_failure(run_import):
    report = dataset(SOPClassUID=uid.XRayRadiationDoseSRStorage, Modality="SR")
    del report[0x00280000:]
    disc = {
        "DICOM/SE0/IM0": dcm(1),
        "DICOM/SE1/IM0": written(report),
        "IHE_PDI/IMAGES/I0.PNG": png(2),
        "AUTORUN.INF": b"text",
        "VIEWER/logo.png": png(3),
        "VIEWER/languages.dat": b"text",
    }
    result = run_import({f"cd/{path}": data for path, data in disc.items()} | {"own.png": png(4)})
    assert (result["imported"], result["skipped"], result["failed"]) == (2, 1, [])
    assert {image.name.rpartition("/")[2] for image in Image.objects.all()} == {"IM0", "own.png"}


def test_a_damaged_file_among_a_discs_radiographs_still_fails(run_import):
    result = run_import({"DICOMDIR": b"x", "DICOM/IM0": dcm(1), "DICOM/IM1": b"\0" * 200})
    assert (result["imported"], len(result["failed"])) == (1, 1)


def test_a_stray_dicomdir_makes_no_disc(run_import):
    assert run_import({"DICOMDIR": b"x", "a.dcm": dcm(1), "b.png": png(2)})["imported"] == 2
