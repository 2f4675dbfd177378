import os

from retrieval.archive.files import original_name
from retrieval.archive.models import Image
from retrieval.operations.status import status
from retrieval.pacs.overview import overview
from tests.ingest.archives import dcm, folder_of, png
from tests.pacs.peers import watch


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_files_are_read_once_and_left_as_they_are(folder, monkeypatch, tmp_path):
    files = {"a/b/1": dcm(1), os.fsdecode(b"M\xfcller.png"): png(2), "cut.dcm": dcm(3)[:-500]}
    folder_of(folder, files | {"4.dcm.part": dcm(4), ".5.dcm": dcm(5), "DICOMDIR": "x", "6": ""})
    (folder / "link").symlink_to(folder_of(tmp_path, {"outside": dcm(7)}) / "outside")
    before = contents(folder)
    assert watch().result == {"imported": 2, "failed": 1}
    assert contents(folder) == before
    assert watch() is None
    (folder / "cut.dcm").write_bytes(dcm(3))
    assert watch().result == {"imported": 1}


def test_file_that_is_still_being_written_waits(transactional_db, configure, tmp_path, monkeypatch):
    folder = folder_of(tmp_path / "drop", {"slow": dcm(1)[:900], "done": dcm(2)})
    configure(f'[folders.drop]\npath = "{folder}"\nsettle_seconds = 1')

    class Clock:
        def sleep(seconds):
            if (folder / "slow").stat().st_size == 900:
                (folder / "slow").write_bytes(dcm(1))

    monkeypatch.setattr("retrieval.pacs.watching.time", Clock)
    assert [watch().result, watch().result] == [{"imported": 1}] * 2


def test_on_request_only_stored_files_are_removed(folder, configure):
    folder_of(folder, {"old": dcm(1)})
    watch()
    configure("remove = true")
    folder_of(folder, {"new": dcm(2), "cut": dcm(3)[:-500], "ct": dcm(4, Modality="CT")})
    watch()
    assert sorted(path.name for path in folder.iterdir()) == ["ct", "cut"]
    assert (Image.objects.count(), watch()) == (2, None)


def test_missing_folder_is_shown_until_it_is_back(folder):
    folder.rmdir()
    assert (watch(), overview()[0].state) == (None, "failing")
    folder.mkdir()
    assert (watch(), overview()[0].state) == (None, "watching")


def test_file_is_removed_only_once_it_has_mended_its_rotten_original(folder, configure, settings):
    configure("remove = true")
    folder_of(folder, {"first": (data := dcm(1))})
    watch()
    original = settings.MEDIA_ROOT / original_name(Image.objects.get().checksum)
    original.write_bytes(bytes(len(data)))
    folder_of(folder, {"again": data})
    assert watch().result == {"duplicate": 1}
    assert (original.read_bytes(), contents(folder)) == (data, {})


def test_status_is_faulty_while_a_source_is(folder):
    def part():
        return next((p["ok"], p["detail"]) for p in status()["parts"] if p["name"] == "PACS")

    assert part() == (False, "Watched folder drop: stopped")
    watch()
    assert part() == (True, "Watched folder drop: watching")
    folder.rmdir()
    watch()
    assert part() == (False, "Watched folder drop: failing")
