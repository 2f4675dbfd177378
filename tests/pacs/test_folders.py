import os
import threading
from pathlib import Path

from retrieval.archive.files import original_name
from retrieval.archive.images import delete_images
from retrieval.archive.models import Image
from retrieval.jobs.models import Job
from retrieval.operations.status import status
from retrieval.pacs import folders
from retrieval.pacs.services import overview
from tests.ingest.archives import dcm, folder_of, png
from tests.pacs.peers import traces, watch
from tests.server import wait_until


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

    monkeypatch.setattr("retrieval.pacs.folders.time", Clock)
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


def test_file_of_the_same_picture_with_other_bytes_stays_and_is_read_once(folder, configure):
    configure("remove = true")
    folder_of(folder, {"first": dcm(1)})
    watch()
    folder_of(folder, {"other": png(1), "same": dcm(1)})
    assert watch().result == {"duplicate": 2}
    assert ([path.name for path in folder.iterdir()], watch()) == (["other"], None)


def test_correction_is_noticed_though_size_and_time_are_kept(folder):
    def rewrite(data):
        before = (path := folder / "1.dcm").stat()
        while path.stat().st_ctime_ns == before.st_ctime_ns:  # The clock of files is coarse.
            path.write_bytes(data)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert path.stat().st_size == before.st_size

    folder_of(folder, {"1.dcm": dcm(1, PatientID="P1")})
    watch()
    rewrite(dcm(1, PatientID="P2"))
    assert (sum(watch().result.values()), watch()) == (1, None)
    image = Image.objects.get()
    delete_images(image.collection, [image.pk])
    rewrite(dcm(1, PatientID="P2"))
    assert watch() is None


def test_page_shows_the_collection_under_its_new_name(folder):
    folder_of(folder, {"1.dcm": dcm(1)})
    watch()
    collection = Image.objects.get().collection
    collection.name, collection.open = "renamed", True
    collection.save()
    assert (overview()[0].collection, overview()[0].open) == ("renamed", True)


def test_a_stalled_folder_delays_no_other(transactional_db, configure, tmp_path, monkeypatch):
    for name in "stalled", "drop":
        path = folder_of(tmp_path / name, {})
        path.mkdir(exist_ok=True)
        configure(f'[folders.{name}]\npath = "{path}"\nsettle_seconds = 0')
    back, stalls, walk = threading.Event(), [], os.walk

    def stalling_walk(root, **options):
        if Path(root).name == "stalled":
            stalls.append(threading.current_thread())
            back.wait()
        return walk(root, **options)

    monkeypatch.setattr(os, "walk", stalling_walk)
    monkeypatch.setattr(folders, "SCAN_SECONDS", 0)
    try:
        folders.look()
        wait_until(lambda: stalls)
        folder_of(tmp_path / "drop", {"new": dcm(1)})
        wait_until(lambda: folders.look() or Job.objects.filter(key="folders.drop").exists())
        assert len(stalls) == 1
    finally:
        back.set()
        for thread in folders._scans.values():
            thread.join()


def test_admins_see_the_name_of_a_failed_file_that_no_table_holds(folder, admin, as_user, api):
    (folder / "ward").mkdir()
    (file := folder / "ward" / "<Quillfeather>.dcm").write_bytes(dcm(1)[:-500])
    watch()
    assert "ward/&lt;Quillfeather&gt;.dcm" in as_user(admin).get("/pacs/").text
    [listed] = api(admin).get("/api/v1/pacs/arrivals/").json()["results"]
    assert listed["name"] == "ward/<Quillfeather>.dcm"
    assert "Quillfeather" not in traces()
    file.unlink()
    assert listed["checksum"] in as_user(admin).get("/pacs/").text
