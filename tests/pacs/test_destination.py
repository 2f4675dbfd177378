"""Sources follow their collection, and undoing says when the only copy goes."""

import io
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from retrieval.archive.images import delete_collection
from retrieval.archive.models import Collection, Image
from retrieval.ingest.models import Import
from retrieval.pacs.configuration import BadConfiguration, Folder, configured, named
from tests.ingest.archives import dcm, folder_of
from tests.pacs.peers import watch


@pytest.mark.parametrize("delivered", [0, 1])
def test_a_source_follows_a_renamed_collection(folder, delivered):
    ward = Collection.objects.create(name="pacs", open=False)
    if delivered:
        folder_of(folder, {"first": dcm(1)})
        watch()
    ward.name = "ward"
    ward.save(update_fields=["name"])
    namesake = Collection.objects.create(name="pacs")
    folder_of(folder, {"second": dcm(2)})
    assert watch().result == {"imported": 1}
    assert (ward.images.count(), namesake.images.count()) == (delivered + 1, 0)
    assert named(Folder, "drop").destination == ward


def test_another_name_in_the_file_leads_elsewhere(folder, configure):
    folder_of(folder, {"first": dcm(1)})
    watch()
    configure('collection = "other"')
    watch()
    assert Collection.objects.get(name="other").images.count() == 1


def test_an_open_namesake_of_a_deleted_collection_gets_nothing(folder):
    folder_of(folder, {"first": dcm(1)})
    watch()
    Collection.objects.update(name="ward")
    delete_collection(Collection.objects.get())
    Collection.objects.create(name="pacs")
    folder_of(folder, {"second": dcm(2)})
    assert "open to everyone" in watch().error
    assert not Image.objects.exists()


@pytest.mark.parametrize("remove", [False, True])
def test_undoing_says_that_the_only_copy_goes(folder, configure, admin, as_user, remove):
    configure(f"remove = {str(remove).lower()}")
    folder_of(folder, {"first": dcm(1)})
    watch()
    record = Import.objects.get()
    assert ("only copy" in as_user(admin).get(record.get_absolute_url()).text) == remove
    undo = ["import_archive", f"--undo={record.pk}"]
    if remove:
        with pytest.raises(CommandError, match="only copy"):
            call_command(*undo)
        assert Image.objects.exists()
        undo.append("--yes")
    call_command(*undo, stdout=io.StringIO())
    assert not Image.objects.exists()


def test_only_a_folders_own_job_touches_its_share(configure, tmp_path, data_folder, monkeypatch):
    (tmp_path / "link").symlink_to(data_folder)
    configure(f'[folders.drop]\npath = "{tmp_path}/link"')
    with monkeypatch.context() as patch:
        patch.setattr(Path, "resolve", None)
        assert len(configured(Folder)) == 1
    with pytest.raises(BadConfiguration, match="apart from the data folder"):
        named(Folder, "drop")
