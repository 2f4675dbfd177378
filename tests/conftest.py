import gc
import hashlib
import os
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import hypothesis
import pytest
from django.db import connection
from django.db.models.signals import post_migrate
from django.test import Client
from rest_framework.test import APIClient

from retrieval.accounts.api import RequestsPerMinute
from retrieval.accounts.models import Token, User
from retrieval.accounts.roles import Role
from retrieval.operations.schema import migrate
from tests.browser import open_page, start_chromium
from tests.modules import import_product
from tests.server import PASSWORD, Server

pytest_plugins = ["tests.archive_fixtures", "tests.encoders"]

hypothesis.settings.register_profile(
    "irma",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("irma")


def pytest_collection_finish():
    """What is loaded by now stays, so the garbage collector need not walk it again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_sessionstart():
    """Roles decide, and nothing reads the permissions that Django would make after each flush."""
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


def pytest_runtest_setup(item):
    if item.get_closest_marker("hypothesis"):
        import_product()


def pytest_addoption(parser):
    parser.addoption(
        "--database-only", action="store_true", help="only tests with the database and no browser"
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--database-only"):
        items[:] = filter(_is_about_the_database, items)
    # Files with few tests have the long ones. They go first, so that the workers end together.
    counts = Counter(item.path for item in items)
    items.sort(key=lambda item: (counts[item.path], item.path))


def _is_about_the_database(item):
    """A real server or command has an SQLite file of its own, whichever database the tests use.

    A browser's tests are about its scripts, and other tests make the same requests.
    """
    fixtures = {"db", "transactional_db", "live_server"}
    uses_it = item.get_closest_marker("django_db") or fixtures.intersection(item.fixturenames)
    return bool(uses_it) and "chromium" not in item.fixturenames


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    """Servers' threads keep their connections, and PostgreSQL drops no database that is in use."""
    yield
    if connection.vendor == "postgresql":
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )


@pytest.fixture(scope="session", autouse=True)
def remembered_migrations(tmp_path_factory):
    """A snapshot is migrated once. A later one with the same bytes gets a copy of the result.

    Migrating takes seconds. Each test of an upgrade begins with the same release's file, and each
    backup of PostgreSQL with an empty one.
    """
    # Each worker of xdist has a folder of its own inside the run's.
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def migrate_or_copy():
        empty = not connection.introspection.table_names()
        content = b"" if empty else connection.connection.serialize()
        result = folder / hashlib.sha256(content).hexdigest()
        if result.exists():
            with closing(sqlite3.connect(result)) as migrated:
                migrated.backup(connection.connection)
        else:
            migrate()
            with closing(sqlite3.connect(own / "migrated")) as migrated:
                connection.connection.backup(migrated)
            (own / "migrated").replace(result)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("retrieval.operations.backup.snapshots.migrate", migrate_or_copy)
        yield


@pytest.fixture(autouse=True)
def data_folder(settings, tmp_path_factory):
    """Each test has an empty data folder, as it has an empty database."""
    # `mktemp` would list all earlier folders to find the next number.
    settings.IRMA_DATA_DIR = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    settings.MEDIA_ROOT = settings.IRMA_DATA_DIR / "files"
    settings.IRMA_INDEX_DIR = settings.IRMA_DATA_DIR / "index"
    RequestsPerMinute.windows.clear()
    return settings.IRMA_DATA_DIR


@pytest.fixture
def radiologist(db):
    return User.objects.create_user("radiologist", PASSWORD, Role.RADIOLOGIST)


@pytest.fixture
def developer(db):
    return User.objects.create_user("developer", PASSWORD, Role.DEVELOPER)


@pytest.fixture
def admin(db):
    return User.objects.create_user("admin", PASSWORD, Role.ADMIN)


@pytest.fixture
def as_user():
    """``as_user(user)`` is a client that is logged in."""

    def log_in(user):
        client = Client()
        client.force_login(user)
        return client

    return log_in


@pytest.fixture
def api():
    """``api(user)`` is a client with a token of the user's own role, or of ``role``."""

    def with_token(user, role=None):
        client = APIClient()
        secret = Token.objects.issue(user, role or user.role)
        client.credentials(HTTP_AUTHORIZATION=f"Token {secret}")
        return client

    return with_token


@pytest.fixture(scope="session")
def datasets():
    if not os.environ.get("IRMA_DATASETS"):
        pytest.skip("IRMA_DATASETS does not name the folder of public data sets")
    return Path(os.environ["IRMA_DATASETS"]).resolve()


@pytest.fixture(scope="module")
def chromium():
    yield from start_chromium()


@pytest.fixture
def page(chromium):
    """A Playwright page. The test fails on console errors and on requests to other hosts."""
    yield from open_page(chromium)


@pytest.fixture
def server(tmp_path):
    """A real ``irma serve``, ready for queries, with a data folder of its own."""
    with Server(tmp_path / "served").migrated() as running:
        running.start()
        yield running
