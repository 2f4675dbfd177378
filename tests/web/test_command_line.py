import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command, get_commands

from irma_web.checks import check_configuration
from irma_web.cli import OVERVIEW
from irma_web.database import prepare
from tests.server import Server


def test_help_lists_the_commands_and_touches_nothing(tmp_path):
    site = Server(tmp_path / "data")
    assert "serve              Start the web server" in site.irma("--help").stdout
    assert not site.folder.exists()


def test_help_lists_every_command_and_no_other():
    listed = [line.split()[0] for line in OVERVIEW.splitlines() if line.startswith("  ")]
    ours = [name for name, app in get_commands().items() if app.startswith(("irma_", "retrieval."))]
    assert sorted(listed) == sorted(ours)


def test_racing_commands_set_up_one_private_folder_that_can_move(tmp_path):
    site = Server(tmp_path / "data")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda name: site.irma("create_token", name), "ab"))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 2
    private = [site.folder / name for name in ("", "secret.key", "patient.key", "irma.sqlite3")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in private] == [0o700] + [0o600] * 3
    assert private[1].read_text() != private[2].read_text()
    moved = Server(site.folder.rename(tmp_path / "moved"))
    assert "has the role radiologist" in moved.irma("create_token", "a", "--role=admin").stderr


def test_start_up_imports_nothing_heavy():
    program = "import django, sys; django.setup(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert not {"celery", "numba", "onnx", "pydicom", "scipy", "sklearn"} & set(output.split())


def test_ready_database_costs_two_queries(db, django_assert_num_queries):
    prepare()
    with django_assert_num_queries(2):
        prepare()


@pytest.mark.parametrize(
    ("name", "value"),
    [("IRMA_MAX_PIXELS", "many"), ("IRMA_DATA_DIR", __file__), ("DATABASE_URL", "nonsense")],
)
def test_bad_setting_is_named_without_a_traceback(tmp_path, name, value):
    result = Server(tmp_path / "data", **{name: value}).irma("create_token", "a")
    assert result.returncode == 1
    assert name in result.stderr
    assert "Traceback" not in result.stderr


def test_other_patient_key_stops_commands_until_it_is_adopted(db, settings):
    prepare()
    settings.IRMA_PATIENT_KEY = b"0" * 64
    with pytest.raises(ImproperlyConfigured, match="Restore it"):
        prepare()
    call_command("adopt_patient_key")
    prepare()


def test_checks_find_bad_configuration(settings, data_folder):
    assert check_configuration() == []
    data_folder.chmod(0o755)
    settings.IRMA_IMPORT_ROOTS = [data_folder / "missing"]
    settings.IRMA_PATIENT_KEY = b""
    settings.REDIS_URL = "localhost:6379"
    found = [problem.id for problem in check_configuration() if problem.hint]
    assert found == ["irma.W001", "irma.W002", "irma.E001", "irma.E002"]
