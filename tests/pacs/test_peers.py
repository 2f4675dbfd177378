"""Against DCMTK and Orthanc, on the loopback address."""

import re
import subprocess
from datetime import date

import pytest
from pydicom import dcmread, uid

from retrieval.archive.deletion import erase_images
from retrieval.archive.files import original_name, read
from retrieval.archive.models import Image
from retrieval.pacs.services import arrivals, overview
from tests.features.imaging.files import dicom
from tests.ingest.archives import dcm, grey
from tests.pacs.peers import fetch
from tests.pacs.programs import STORESCU, Orthanc, needs_dcmtk, needs_orthanc
from tests.server import Server, wait_until

pytestmark = pytest.mark.peers

PROPOSALS = {"RG3_RLE": "-xr", "RG3_JPLL": "-xs", "RG3_JLSL": "-xt", "RG3_J2KR": "-xv"}
PROPOSALS |= {"RG3_J2KI": "-xw", "RG2_J2KI": "-xw"}


def storescu(port, file, *flags, caller="PACS"):
    command = [
        STORESCU,
        "-v",
        "-R",
        "-aet",
        caller,
        "-aec",
        "IRMA",
        *flags,
        "127.0.0.1",
        port,
        file,
    ]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stderr


@needs_dcmtk
def test_storescu_sends_each_encoding(receiver, datasets, tmp_path):
    port, samples = receiver.server_address[1], datasets / "dicom"
    for name, proposal in PROPOSALS.items():
        assert "Store Response (Success)" in storescu(port, samples / f"{name}.dcm", proposal), name
    (plain := dcmread(samples / "RG3_RLE.dcm")).decompress()
    plain.save_as(tmp_path / "plain.dcm")
    for proposal in "-xi", "-xe", "-xb", "-xd":
        assert "Store Response (Success)" in storescu(port, tmp_path / "plain.dcm", proposal)
    assert [overview()[0].counts[name] for name in ("imported", "duplicates")] == [3, 7]
    assert uid.RLELossless.encode() in read(original_name(Image.objects.earliest("pk").checksum))

    assert "(Success)" in storescu(port, samples / "RG2_JPLY.dcm", "-xx")


@needs_dcmtk
def test_serve_receives_from_listed_callers_only_and_keeps_what_it_acknowledged(tmp_path):
    (tmp_path / "pacs.toml").write_text('[receiver]\nport = 0\ncallers = ["PACS@127.0.0.1"]')
    (file := tmp_path / "1.dcm").write_bytes(dcm(1, PatientName="Quillfeather^Zebulon"))
    with Server(tmp_path / "data", IRMA_PACS_FILE=str(tmp_path / "pacs.toml")) as server:
        server.start()
        port = wait_until(lambda: re.findall(r"Receiving .* port (\d+)", server.log.read_text()))[0]
        assert "Calling AE Title Not Recognized" in storescu(port, file, caller="STRANGER")
        assert "Store Response (Success)" in storescu(port, file)
        server.process.kill()
        wait_until(lambda: "Connection refused" in storescu(port, file, caller="STRANGER"))
    assert server.irma("verify_archive").returncode == 0
    assert len(list(server.folder.glob("files/originals/*/*"))) == 1
    assert "Quillfeather" not in server.log.read_text()


@needs_dcmtk
@pytest.mark.parametrize("order", [1, -1])
def test_erasing_a_file_or_its_lossy_copy_keeps_the_other_out(receiver, tmp_path, order):
    files = tmp_path / "plain.dcm", tmp_path / "lossy.dcm"
    files[0].write_bytes(dcm(1, StudyInstanceUID="1.2.9", HighBit=7))
    subprocess.run([STORESCU.with_name("dcmcjpeg"), "+eb", *files], check=True)
    for file in files[::order]:
        erase_images(Image.objects.all(), None)
        storescu(receiver.server_address[1], file, "-xy")
    assert [arrival.entry.note for arrival in arrivals()] == [
        "The image or its patient was deleted for good."
    ]


@needs_orthanc
def test_orthanc_is_imported_from_over_several_pages(transactional_db, configure):
    with Orthanc() as orthanc, orthanc.session:
        for n in range(12):
            uids = {f"{of}InstanceUID": f"1.2.{n}.{len(of)}" for of in ("Study", "Series", "SOP")}
            kind = {"Modality": ["CR", "CR", "DX", "CR", "CR", "CT"][n % 6]}
            orthanc.store(dcm(n, PatientID=f"P{n}", StudyDate=f"2020{n + 1:02}01", **uids, **kind))
        configure(f"{orthanc.table}\npage_size = 2")
        assert fetch(since=date(2020, 2, 1), until=date(2020, 9, 1)).result == {
            "found": 7,
            "imported": 7,
        }
        assert fetch().result == {"found": 10, "imported": 3}
    assert arrivals().count() == Image.objects.count() == 10


def film(number, series, day, patient="P"):
    uids = {"StudyInstanceUID": f"1.2.{series}", "SeriesInstanceUID": f"1.3.{series}"}
    return dcm(number, SOPInstanceUID=f"1.4.{number}", StudyDate=day, PatientID=patient, **uids)


@needs_orthanc
@pytest.mark.parametrize(
    ("results", "per_series", "dated"),
    [(0, 1, True), (0, 12, True), (5, 1, True), (5, 1, False), (8, 1, False), (8, 4, False)],
)
def test_orthanc_with_a_limit_gives_all_or_an_error(
    transactional_db, configure, results, per_series, dated
):
    with Orthanc(LimitFindInstances=5, LimitFindResults=results) as orthanc, orthanc.session:
        for number in range(12):
            series = number // per_series
            day = f"2020{series + 1:02}01" if dated else ""
            orthanc.store(film(number, series, day, "P" if dated else f"P{series}"))
        configure(orthanc.table)
        job = fetch()
    if per_series == 12:  # No search divides one series.
        assert ("ends its lists early" in job.error, Image.objects.count()) == (True, 6)
    else:
        assert job.result == {"found": 12, "imported": 12}


@needs_orthanc
def test_instance_that_was_corrected_in_orthanc_is_fetched_again(transactional_db, configure):
    with Orthanc() as orthanc, orthanc.session:
        configure(orthanc.table)
        orthanc.store(film(0, 0, "20200101"))
        wrong = orthanc.store(film(1, 1, "20200101", "wrong"))
        fetch()
        orthanc.session.delete(wrong).raise_for_status()
        orthanc.store(film(1, 1, "20200101", "right"))
        fetch()
        assert fetch().result == {"found": 2}
    assert arrivals().count() == 3


@needs_dcmtk
def test_storescu_goes_on_after_a_blank_plate_and_may_after_a_damaged_file(receiver, tmp_path):
    def sent(files, *flags):
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        command = [STORESCU, "-aet", "PACS", "-aec", "IRMA", *flags, *receiver.server_address]
        return subprocess.run([*map(str, command), *files], cwd=tmp_path).returncode

    assert sent({"1": dcm(1), "blank": dicom(grey(2) * 0), "3": dcm(3)}) == 0
    sent({"damaged": dcm(4, Rows=400), "5": dcm(5)}, "--no-halt")
    assert Image.objects.count() == 3
