"""The real server and its worker, as processes."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from irma_web.management.commands.serve import admit
from tests.server import PASSWORD, Server, wait_until

ROOT = str(Path(__file__).parents[2])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    handlers = {"PYTHONPATH": ROOT, "CELERY_CONFIG_MODULE": "tests.jobs.celeryconfig"}
    with Server(tmp_path_factory.mktemp("site") / "data", **handlers) as server:
        server.start()
        yield server


def submit(site, handler, copies=1, **arguments):
    """Queues jobs from another process and returns a function that reads the first one's row."""
    call = f"submit('test-{handler}', {arguments!r}, title='Test job')"
    program = f"from retrieval.jobs.runner import submit; print({call}.pk)"
    program += f"; {call}" * (copies - 1)
    job = int(site.irma("shell", "--no-imports", "-c", program).stdout)

    def read(column):
        with closing(sqlite3.connect(site.folder / "irma.sqlite3")) as database:
            return database.execute(f"SELECT {column} FROM jobs_job WHERE id = {job}").fetchone()[0]

    return read


def test_first_visit_sets_up_the_admin_who_follows_a_job(site, page, tmp_path):
    site.set_up_admin(page)
    page.get_by_role("button", name="Log out").click()
    submit(site, "wait_for", file=str(tmp_path / "go"))
    page.goto(f"{site.url}/jobs/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Test job").first.click()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Resume").click()
    (tmp_path / "go").touch()
    page.locator(".badge.done").wait_for()

    page.locator("details", has=page.get_by_text("API", exact=True)).locator("summary").click()
    page.get_by_role("link", name="API").click()
    page.get_by_placeholder("Filter by tag").fill("jobs")
    page.locator(".opblock-summary-path[data-path='/api/v1/jobs/']").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("Test job")


def test_taken_port_is_explained(site):
    result = site.irma("serve", "--port", urlsplit(site.url).port)
    assert result.returncode == 1
    assert "is in use" in result.stderr


def test_long_jobs_do_not_hold_up_a_short_one(site, tmp_path):
    long = submit(site, "wait_for", file=str(tmp_path / "go"))
    wait_until(lambda: long("stage"))  # Of jobs that arrive together, any may start first.
    submit(site, "wait_for", copies=8, file=str(tmp_path / "go"))
    short = submit(site, "count", to=1)
    wait_until(lambda: short("state") == "done")
    assert long("state") == "running"
    (tmp_path / "go").touch()


@pytest.mark.faults
def test_killed_worker_is_replaced_and_goes_on_from_the_checkpoint(site, tmp_path):
    job = submit(site, "wait_for", file=str(tmp_path / "go"))
    os.kill(int(wait_until(lambda: job("stage"))), signal.SIGKILL)
    (tmp_path / "go").touch()
    wait_until(lambda: job("state") == "done", seconds=30)
    result = json.loads(job("result"))
    assert result["resumed"]
    assert result["niceness"] == min(os.nice(0) + 10, 19)


@pytest.mark.faults
def test_worker_leaves_with_a_killed_server_and_hands_its_job_back(site, tmp_path):
    job = submit(site, "wait_for", file=str(tmp_path / "go"))
    wait_until(lambda: job("stage"))
    site.process.kill()
    site.process.wait()
    wait_until(lambda: job("state") == "queued", seconds=10)
    (tmp_path / "go").touch()
    site.start()
    wait_until(lambda: job("state") == "done")
    with urlopen(f"{site.url}/healthz") as response:
        assert response.read() == b"ok\n"


def test_web_only_node_answers_and_starts_no_worker(tmp_path):
    with Server(tmp_path / "data", PYTHONPATH=ROOT) as node:
        node.start("--web-only")
        with urlopen(f"{node.url}/readyz") as response:
            assert response.read() == b"ok\n"
        assert node.irma("status", "--worker").returncode == 1


def test_web_only_node_allows_no_unlisted_name(settings):
    settings.ALLOWED_HOSTS = list(settings.IRMA_LOOPBACK_HOSTS)
    admit("0.0.0.0", 80, guess=False)
    assert "*" not in settings.ALLOWED_HOSTS


@pytest.mark.parametrize(
    ("host", "listed", "added", "url"),
    [
        ("127.0.0.2", [], "127.0.0.2", "http://127.0.0.2:80"),
        ("0.0.0.0", [], "*", "http://localhost:80"),
        ("192.0.2.1", ["irma.test"], "192.0.2.1", "http://192.0.2.1:80"),
        ("::1", [], "[::1]", "http://[::1]:80"),
    ],
)
def test_host_option_allows_the_names_that_lead_there(settings, host, listed, added, url):
    before = settings.IRMA_LOOPBACK_HOSTS + listed
    settings.ALLOWED_HOSTS = list(before)
    assert admit(host, 80) == url
    assert [*before, added] == settings.ALLOWED_HOSTS
