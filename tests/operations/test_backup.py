import io
import stat
from zipfile import ZipFile

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db.migrations.recorder import MigrationRecorder

from irma_web.database import prepare
from retrieval.accounts.models import AuditEntry
from retrieval.archive import deletion_log
from retrieval.archive.deletion import erase_images, erase_patients
from retrieval.archive.identity import pseudonym
from retrieval.archive.images import delete_images
from retrieval.archive.models import Collection, Image
from retrieval.jobs.models import Job
from retrieval.operations.backup import snapshots, state
from retrieval.operations.backup.archive import KEYS, BackupError, write_backup
from retrieval.operations.backup.restore import complete_restore, redo_deletions, restore
from retrieval.operations.verification import verify
from tests.archive_fixtures import add_file, phantom_file
from tests.operations.contents import answer, files, forget_collections, is_erased, tables
from tests.server import Server

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("keys")]


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "irma.backup"


@pytest.fixture
def move_house(settings, tmp_path):
    """Leaves for an empty folder and database, whose ids start anew."""

    def move():
        call_command("flush", interactive=False, verbosity=0)
        settings.IRMA_DATA_DIR = folder = tmp_path / "new"
        settings.MEDIA_ROOT, settings.IRMA_INDEX_DIR = folder / "files", folder / "index"
        folder.mkdir()
        forget_collections()
        return folder

    return move


def test_restore_brings_back_every_row_file_and_answer(
    small, admin, backup, move_house, data_folder, keys
):
    last = Image.objects.latest("pk").pk
    delete_images(small, [last])
    before = answer(), tables(), files(data_folder / "files")
    assert write_backup(backup)["images"] == 7
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert [path.name for path in backup.parent.iterdir()] == [backup.name]
    with ZipFile(backup) as archive:
        assert not [name for name in archive.namelist() if "index" in name]

    folder = move_house()
    assert restore(backup) == {"images": 7, "collections": 1}
    AuditEntry.objects.get(action="restore").delete()
    assert (answer(), tables(), files(folder / "files")) == before
    assert [(folder / name).read_text() for name in KEYS] == keys
    assert verify() == []
    assert add_file(Collection.objects.get(), phantom_file("spine", 0)[0]).pk > last
    complete_restore(None)
    with pytest.raises(BackupError, match="holds an archive"):
        restore(backup)


def test_restore_ends_tokens_and_sessions(admin, api, as_user, backup, move_house):
    clients = api(admin), as_user(admin)
    assert [client.get("/api/v1/jobs/").status_code for client in clients] == [200, 200]
    write_backup(backup)
    move_house()
    restore(backup)
    assert [client.get("/api/v1/jobs/").status_code for client in clients] == [401, 401]


def test_deletions_since_the_backup_are_redone(small, backup, move_house, data_folder):
    def add(seed, collection=small, **fields):
        return add_file(collection, phantom_file("spine", seed)[0], **fields)

    def erase(image):
        erase_images(Image.objects.filter(pk=image.pk), None)

    erase(add(0))
    add(0)  # An admin has imported it again.
    add(1, Collection.objects.create(name="teaching"))
    single, undone = add(1), add(2, patient=(patient := pseudonym("|4711")))
    write_backup(backup)
    delete_images(small, [undone.pk])
    erase(single)
    erase(later := add(3))
    add(4, patient=patient)
    erase_patients([patient], None)

    folder = move_house()
    restore(backup)
    assert len(deletion_log.read(folder / "deletions.log")[0]) == 1
    assert redo_deletions(data_folder / "deletions.log") == ([single.pk, undone.pk], 0)
    assert redo_deletions(folder / "deletions.log") == ([], 0)
    assert is_erased(later.digest, "")
    assert is_erased("another picture", patient)


def test_redoing_twice_spares_a_patients_image_that_was_imported_again(
    small, backup, move_house, data_folder
):
    patient = pseudonym("|4711")
    first = add_file(small, phantom_file("spine", 0)[0], patient=patient)
    write_backup(backup)
    erase_patients([patient], None)
    folder = move_house()
    restore(backup)
    add_file(Collection.objects.get(), phantom_file("spine", 1)[0], patient=patient)
    assert redo_deletions(data_folder / "deletions.log") == ([first.pk], 0)
    assert redo_deletions(folder / "deletions.log") == ([], 0)


def test_log_that_is_damaged_or_another_archives_is_reported(small, settings, data_folder):
    log = data_folder / "deletions.log"
    erase_images(Image.objects.filter(path="chest-0.png"), None)
    log.write_bytes(log.read_bytes()[:-9])
    erase_images(Image.objects.filter(path="chest-1.png"), None)
    with pytest.raises(CommandError, match="left out: 1"):
        call_command("redo_deletions", log)
    settings.IRMA_PATIENT_KEY = b"another"
    with pytest.raises(CommandError, match="of this archive"):
        call_command("redo_deletions", log)


def test_images_that_come_and_go_meanwhile_are_whole_or_absent(
    small, backup, move_house, monkeypatch
):
    take, early, seeds = snapshots.take, Image.objects.earliest("pk").pk, [0]

    def busy(file):
        delete_images(small, [early])
        brief = [add_file(small, phantom_file("spine", seed)[0]).pk for seed in seeds]
        seeds.clear()
        add_file(small, phantom_file("breast", 0)[0], path="late.png")
        take(file)
        delete_images(small, brief)

    Job.objects.create(handler="any", state=Job.State.RUNNING, holder="gone")
    monkeypatch.setattr(snapshots, "take", busy)
    assert write_backup(backup)["missing"] == 0
    paths = sorted(Image.objects.values_list("path", flat=True))
    move_house()
    restore(backup)
    assert sorted(Image.objects.values_list("path", flat=True)) == paths
    assert Job.objects.get(handler="any").state == Job.State.QUEUED
    assert verify() == []


def test_damaged_backup_restores_nothing(small, backup, move_house):
    write_backup(backup)
    whole, folder = backup.read_bytes(), move_house()
    before = tables()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for data in b"", whole[:-100], flipped, whole[:100] + whole[200:]:
        backup.write_bytes(data)
        with pytest.raises(BackupError, match=r"is damaged|could not be restored"):
            restore(backup)
        assert (tables(), files(folder)) == (before, {})


def test_backup_of_a_later_release_is_refused(admin, backup, move_house, monkeypatch):
    take = snapshots.take

    def from_the_future(file):
        take(file)
        with snapshots.opened(file) as snapshot:
            MigrationRecorder(snapshot).record_applied("archive", "9999_later")

    monkeypatch.setattr(snapshots, "take", from_the_future)
    write_backup(backup)
    move_house()
    with pytest.raises(BackupError, match="later release"):
        restore(backup)


def test_failed_backup_keeps_the_one_before_and_other_files(admin, backup, data_folder):
    backup.write_text("my thesis")
    with pytest.raises(BackupError, match="is not a backup"):
        write_backup(backup)
    backup.unlink()
    write_backup(backup)
    before = files(backup.parent)
    (data_folder / "patient.key").unlink()
    with pytest.raises(BackupError, match="could not be written"):
        write_backup(backup)
    assert files(backup.parent) == before


def test_lost_original_comes_back_from_a_backup(small, backup, data_folder):
    write_backup(backup)
    original = next(data_folder.glob("files/originals/*/*"))
    data = original.read_bytes()
    original.unlink()
    assert write_backup(backup.with_name("second"))["missing"] == 1
    assert [finding.repaired for finding in verify(backup)] == [True]
    assert original.read_bytes() == data


def test_backup_reports_a_rotten_original_and_keeps_the_last_good_copy(small, backup, data_folder):
    write_backup(backup)
    original = next(data_folder.glob("files/originals/*/*"))
    data = original.read_bytes()
    original.write_bytes(bytes(len(data)))
    assert write_backup(backup)["missing"] == 1
    assert [finding.repaired for finding in verify(backup)] == [True]
    assert original.read_bytes() == data


def test_backup_of_another_data_folder_replaces_none(admin, backup, data_folder):
    write_backup(backup)
    before = backup.read_bytes()
    (data_folder / "patient.key").write_text("another")
    with pytest.raises(BackupError, match="another archive"):
        write_backup(backup)
    assert backup.read_bytes() == before


def test_files_beside_an_empty_database_are_neither_backed_up_nor_cleared(
    small, backup, data_folder
):
    before = files(data_folder / "files")
    call_command("flush", interactive=False, verbosity=0)
    with pytest.raises(BackupError, match="DATABASE_URL"):
        write_backup(backup)
    assert [finding.repaired for finding in verify()] == [False]
    assert files(data_folder / "files") == before


def test_backup_makes_its_folder(small, tmp_path):
    assert write_backup(target := tmp_path / "2027" / "may" / "irma.zip")["images"] == 8
    assert stat.S_IMODE(target.parent.stat().st_mode) == 0o700


def test_data_folder_without_an_archive_is_not_backed_up(backup, tmp_path):
    with pytest.raises(BackupError, match="There is no archive"):
        write_backup(backup)
    result = Server(tmp_path / "mistyped").irma("backup", backup)
    assert (result.returncode, "Check IRMA_DATA_DIR" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def later_log(small, backup, data_folder, move_house):
    """The log of an archive that lost chest-0.png after its backup. The test is in a new folder."""
    write_backup(backup)
    erase_images(Image.objects.filter(path="chest-0.png"), None)
    move_house().chmod(0o700)
    return data_folder / "deletions.log"


def assert_closed(advice):
    for command in "", "serve", "worker", "query", "backup":
        with pytest.raises(ImproperlyConfigured, match=advice):
            prepare(command)


def test_nothing_starts_until_the_later_log_is_given(later_log, backup, tmp_path):
    call_command("restore", backup)
    assert_closed("redo_deletions")
    (wrong := tmp_path / "wrong.log").write_text("my thesis")
    for arguments in ["redo_deletions", wrong], ["restore", "--later-log", wrong], ["restore"]:
        with pytest.raises(CommandError, match="will not start"):
            call_command(*arguments)
    assert_closed("redo_deletions")
    call_command("redo_deletions", later_log)
    prepare("serve")
    assert Image.objects.count() == 7


def test_damaged_later_log_needs_the_admins_word(later_log, backup):
    later_log.write_bytes(later_log.read_bytes() + b"\ncut sho")
    with pytest.raises(CommandError, match=r"left out: 1.*--no-later-log"):
        call_command("restore", backup, "--later-log", later_log)
    assert_closed("redo_deletions")
    call_command("restore", "--no-later-log")
    prepare("serve")
    assert Image.objects.count() == 7


@pytest.mark.parametrize(("typed", "images"), [("\nnowhere\n{log}\n", 7), ("None\n", 8)])
def test_restore_asks_at_a_terminal(later_log, backup, monkeypatch, typed, images):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stdin", Terminal())
    with pytest.raises(CommandError, match="no answer"):
        call_command("restore", backup)
    monkeypatch.setattr("sys.stdin", Terminal(typed.format(log=later_log)))
    call_command("restore", backup)
    prepare("serve")
    assert Image.objects.count() == images


def test_log_in_the_folder_is_redone_unasked(later_log, backup):
    deletion_log.own_file().write_bytes(later_log.read_bytes())
    call_command("restore", backup, "--no-later-log")
    assert Image.objects.count() == 7


@pytest.mark.parametrize("step", ["snapshots.load", "_move_into_place", "_drop_transient_state"])
def test_interrupted_restore_can_be_run_again(later_log, backup, monkeypatch, step):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(f"retrieval.operations.backup.restore.{step}", interrupt)
        restore(backup)
    assert_closed("restore FILE again")
    with pytest.raises(CommandError, match="Name the backup"):
        call_command("restore", "--no-later-log")
    call_command("restore", backup, "--later-log", later_log)
    assert (Image.objects.count(), verify()) == (7, [])


def test_unfinished_restore_overwrites_no_other_database(later_log, backup, monkeypatch):
    restore(backup)
    monkeypatch.setattr(state, "_database", lambda: "another")
    with pytest.raises(BackupError, match="holds an archive"):
        restore(backup)
