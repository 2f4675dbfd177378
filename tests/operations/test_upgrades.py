import shutil
from zipfile import ZipFile

import pytest
from django.db import DEFAULT_DB_ALIAS

from irma_web.database import prepare
from retrieval.archive.models import Collection
from retrieval.operations.backups import KEYS, MARK
from retrieval.operations.restoring import restore
from retrieval.operations.snapshots import opened
from retrieval.operations.verification import verify
from tests import released
from tests.archive_fixtures import add_file, phantom_file, prepared
from tests.operations.contents import answer, files

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(scope="module", params=released.RELEASES)
def old_folder(request, tmp_path_factory, django_db_blocker):
    folder = tmp_path_factory.mktemp("released")
    with django_db_blocker.unblock():
        released.build(request.param, folder)
    return folder


def assert_it_works():
    collection = prepared(Collection.objects.get())
    neighbours, posteriors = answer()
    assert (len(neighbours), len(posteriors)) == (released.IMAGES, 2)
    assert verify() == []
    assert add_file(collection, phantom_file("skull", 0)[0]).pk == released.IMAGES + 2


def test_data_folder_of_a_release_opens(old_folder, data_folder):
    shutil.copytree(old_folder, data_folder, dirs_exist_ok=True)
    data_folder.chmod(0o700)
    with opened(data_folder / "irma.sqlite3", DEFAULT_DB_ALIAS):
        prepare()
        assert_it_works()


@pytest.mark.django_db(transaction=True, reset_sequences=True)
def test_backup_of_a_release_restores(old_folder, tmp_path):
    with ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.comment = MARK
        for name, data in (files(old_folder) | dict.fromkeys(KEYS, "0" * 64)).items():
            archive.writestr(name, data)
    restore(tmp_path / "old.zip")
    assert_it_works()
