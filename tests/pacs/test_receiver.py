import errno
import os
import socket
from pathlib import Path

import pytest
from django.core.files.storage import default_storage
from django.db import connection
from pydicom import uid

from retrieval.archive.files import original_name
from retrieval.archive.models import Image
from retrieval.pacs.configuration import Receiver
from retrieval.pacs.inlet import Inlet
from retrieval.pacs.receiver import listening
from retrieval.pacs.services import overview
from tests.features.imaging.files import DEEP, compressed, dataset, dicom, written
from tests.ingest.archives import dcm, grey
from tests.pacs.peers import associate, send
from tests.server import wait_until


def stored_files(data_folder):
    return [path for path in (data_folder / "files").rglob("*") if path.is_file()]


def last_refusal(receiver):
    return wait_until(lambda: receiver.beat() or overview()[0].refusal)


def test_listed_caller_gets_an_echo(receiver):
    association = associate(receiver)
    assert association.send_c_echo().Status == 0
    association.release()


@pytest.mark.parametrize(("caller", "called"), [("NOBODY", "IRMA"), ("FAR", "IRMA"), ("PACS", "X")])
def test_wrong_title_or_title_from_another_address_is_refused(receiver, caller, called):
    assert associate(receiver, caller=caller, called=called).is_rejected
    assert last_refusal(receiver).startswith(f"{caller} at 127.0.0.1")


def test_unlisted_address_is_not_listened_to(receiver):
    with listening(Receiver(key="receiver", port=0, callers=["PACS@192.0.2.1"])) as strict:
        with socket.create_connection(strict.server_address) as stranger:
            assert stranger.recv(1) == b""
        assert "the address is not listed" in last_refusal(strict)


def test_encodings_of_one_image_are_stored_once(receiver):
    files = [dicom(syntax=uid.ImplicitVRLittleEndian)]
    files += [dicom(syntax=uid.DeflatedExplicitVRLittleEndian)]
    files += [dicom(DEEP.byteswap(), syntax=uid.ExplicitVRBigEndian)]
    for syntax in uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless:
        files.append(compressed(syntax))
    assert send(receiver, *files) == [0] * 6
    assert overview()[0].counts == {"imported": 1, "duplicates": 5, "unlabelled": 6}


def test_other_kinds_are_skipped_with_a_warning_and_damage_fails(receiver):
    report = dataset(SOPClassUID=uid.BasicTextSRStorage, Modality="SR")
    del report.PixelData, report.Rows
    others = dcm(1, Modality="CT"), written(report), dcm(2, Modality="XA", NumberOfFrames=9)
    statuses = send(receiver, *others, dcm(3, Rows=400), dcm(4, BodyPartExamined="HAND"))
    assert statuses == [0xB006, 0xB006, 0xB006, 0xC000, 0]
    assert overview()[0].counts == {"imported": 1, "failures": 1, "skipped": 3}
    assert Image.objects.get().labels.get().category.text == "hand"


def test_blank_plate_is_skipped_between_good_ones(receiver):
    assert send(receiver, dcm(1), dicom(grey(2) * 0), dcm(3)) == [0, 0xB006, 0]
    assert (Image.objects.count(), overview()[0].counts["skipped"]) == (2, 1)


def test_file_past_the_limit_is_not_held_and_the_next_is_stored(receiver, settings, monkeypatch):
    settings.IRMA_MAX_UPLOAD_BYTES, sizes, keep = 100_000, [], receiver._keep
    monkeypatch.setattr(receiver, "_keep", lambda data: sizes.append(len(data)) or keep(data))
    large = dicom(grey(1).repeat(80, 0).repeat(80, 1))
    assert send(receiver, large, dcm(2)) == [0xC000, 0]
    assert sizes[0] < len(large) / 3


def test_full_disk_is_a_failure_that_leaves_nothing(receiver, monkeypatch, data_folder):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert send(receiver, dcm(1)) == [0xA700]
    receiver.beat()
    assert overview()[0].problem.startswith("The disk is full")
    assert (Image.objects.count(), stored_files(data_folder)) == (0, [])
    assert send(receiver, dcm(1)) == [0]


def test_files_are_flushed_before_a_commit_that_is_flushed(receiver, monkeypatch, data_folder):
    flushed, at_commit, note = set(), [], Inlet._note
    setting = "PRAGMA synchronous" if connection.vendor == "sqlite" else "SHOW synchronous_commit"

    def last_step(*arguments):
        with connection.cursor() as cursor:
            cursor.execute(setting)
            at_commit.extend([set(flushed), cursor.fetchone()[0]])
        note(*arguments)

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Inlet, "_note", last_step)
    assert send(receiver, dcm(1)) == [0]
    assert at_commit[0] >= {path.stat().st_ino for path in (data_folder / "files").rglob("*")}
    assert at_commit[1] in (2, "on")


def test_sending_again_mends_an_original_that_was_cut_short(receiver):
    send(receiver, dcm(1))
    original = Path(default_storage.path(original_name(Image.objects.get().checksum)))
    whole = original.read_bytes()
    original.write_bytes(b"")
    assert send(receiver, dcm(1)) == [0]
    assert original.read_bytes() == whole
