import pytest

from retrieval.accounts.keys import read_or_create_key
from retrieval.operations.backup.archive import KEYS
from tests.archive_fixtures import fill, prepared
from tests.operations.contents import forget_collections
from tests.released import RELEASES, Release


@pytest.fixture
def keys(data_folder, settings):
    (data_folder / "patient.key").write_bytes(settings.IRMA_PATIENT_KEY)
    return [read_or_create_key(data_folder / name) for name in KEYS]


@pytest.fixture
def small(empty):
    """The collection `default` with eight phantoms, prepared for `icons`."""
    fill(empty, regions=["chest", "skull"])
    return prepared(empty)


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    return Release(request.param, tmp_path / "release")


@pytest.fixture(params=["folder", "backup"])
def upgraded(request, release, transactional_db, settings):
    """The release, after its data folder was opened or its backup restored. No job has run yet."""
    settings.IRMA_PATIENT_KEY = release.patient_key
    settings.IRMA_IMPORT_ROOTS = [release.sources]
    forget_collections()
    release.open_folder() if request.param == "folder" else release.restore_backup()
    return release
