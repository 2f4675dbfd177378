import pytest

from retrieval.pacs.configuration import Receiver, configured
from retrieval.pacs.receiver import listening
from tests.pacs.peers import PASSWORD, Archive
from tests.pacs.programs import Certificates


@pytest.fixture(autouse=True)
def quick_default(monkeypatch):
    monkeypatch.setattr("retrieval.pipeline.experiments.PREFERRED", ("euclidean",))


@pytest.fixture
def configure(settings, tmp_path):
    """``configure(text)`` adds to the file that lists the sources."""
    path = tmp_path / "pacs.toml"

    def add(text):
        settings.IRMA_PACS_FILE = str(path)
        with path.open("a") as file:
            file.write(text + "\n")

    return add


@pytest.fixture
def receiver(transactional_db, configure):
    configure('[receiver]\nport = 0\ncallers = ["PACS@127.0.0.1", "FAR@192.0.2.0/24"]')
    with listening(configured(Receiver)[0]) as listener:
        yield listener


@pytest.fixture
def archive(transactional_db, configure):
    with Archive() as served:
        login = f'user = "irma"\npassword = "{PASSWORD}"'
        configure(f'[servers.main]\nurl = "{served.url}"\n{login}\npage_size = 3')
        yield served


@pytest.fixture
def folder(transactional_db, configure, tmp_path):
    """Its table is the last in the file, so that a test can add keys to it."""
    (path := tmp_path / "drop").mkdir()
    configure(f'[folders.drop]\npath = "{path}"\nsettle_seconds = 0')
    return path


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))
