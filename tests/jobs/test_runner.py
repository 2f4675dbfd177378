import threading
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django.utils.module_loading import import_string

from irma_web.logs import DiscreetFormatter
from retrieval.jobs import chores, leases, runner
from retrieval.jobs.handlers import Cancelled, Run, attempt
from retrieval.jobs.models import Job, State
from tests.server import wait_until

pytestmark = pytest.mark.django_db


def submit(handler="count", key="", **arguments):
    return runner.submit(f"test-{handler}", arguments, title="Test", key=key)


def held_elsewhere(seconds_left, **fields):
    job = submit(to=1)
    expires = timezone.now() + timedelta(seconds=seconds_left)
    Job.objects.filter(pk=job.pk).update(
        state=State.RUNNING, holder=f"remote{job.pk}", lease_expires=expires, **fields
    )
    return job


def state(job):
    return Job.objects.get(pk=job.pk).state


def test_job_runs_in_the_foreground_with_progress_on_stderr(capsys):
    job = runner.run_now(submit(to=3))
    assert (job.state, job.done, job.total, job.result) == ("done", 3, 3, {"started_at": 0})
    assert capsys.readouterr() == ("", "Test: Counting, 1 of 3\n")


def test_key_is_shared_only_while_unfinished():
    first = submit(to=1, key="k")
    assert submit(to=1, key="k") == first
    assert submit(to=1) != submit(to=1)
    runner.run_now(first)
    assert submit(to=1, key="k") != first


def test_a_failed_job_rests_until_a_later_one_takes_its_place():
    first = submit(to=1, key="k")
    assert runner.resting(key="k") is None
    leases.release(Job.objects.all(), State.FAILED)
    assert (runner.resting(key="k"), runner.resting(key="other")) == (first, None)
    assert runner.resting(timedelta(0), key="k") is None
    runner.run_now(submit(to=1, key="k"))
    assert runner.resting(key="k") is None


def test_cancelled_job_resumes_from_its_checkpoint():
    job = runner.run_now(submit(to=5, cancel_at=2))
    assert (job.state, job.done) == ("cancelled", 3)
    assert runner.run_now(runner.resume(job)).result == {"started_at": 3}


def test_interrupted_job_can_be_resumed():
    job = submit(to=5, interrupt_at=2)
    with pytest.raises(KeyboardInterrupt):
        runner.run_now(job)
    assert runner.run_now(runner.resume(job)).result == {"started_at": 2}


def test_job_cancelled_in_the_queue_never_starts():
    job = runner.run_now(runner.cancel(submit(to=5)))
    assert (job.state, job.done) == ("cancelled", 0)


def test_resuming_gives_way_to_the_job_that_has_the_key():
    cancelled = runner.cancel(submit(to=1, key="k"))
    newer = submit(to=1, key="k")
    assert runner.resume(cancelled) == newer
    assert state(cancelled) == "cancelled"


def test_finished_job_is_not_run_cancelled_or_resumed():
    job = runner.run_now(submit(to=2))
    attempt(job.pk)
    assert runner.resume(runner.cancel(job)).state == "done"
    assert job.result == {"started_at": 0}


def test_expected_failure_keeps_its_message():
    job = runner.run_now(submit("refuse"))
    assert (job.state, job.error) == ("failed", "Doe_Jane.zip is empty.")


def test_crash_is_logged_with_its_place_but_without_the_file_name(caplog):
    job = runner.run_now(submit("crash", name="Doe_Jane.dcm"))
    log = DiscreetFormatter().formatException(caplog.records[0].exc_info)
    assert job.error.startswith("An unexpected error")
    assert "in crash" in log
    assert "FileNotFoundError: No such file or directory" in log
    assert "Doe" not in log + job.error


def test_sweep_frees_only_expired_leases():
    live, expired = held_elsewhere(30), held_elsewhere(-1)
    spent = held_elsewhere(-1, attempts=leases.MAX_ATTEMPTS)
    stopping = held_elsewhere(-1, cancelling=True)
    leases.sweep()
    states = [state(job) for job in (live, expired, spent, stopping)]
    assert states == ["running", "queued", "failed", "cancelled"]


def test_held_job_is_neither_swept_nor_claimed_again():
    job = submit(to=1)
    with leases.claim(job.pk) as first:
        leases.sweep()
        with leases.claim(job.pk) as second:
            assert (first.get(), second) == (job, None)


def test_holder_that_lost_its_lease_cannot_write():
    job = submit(to=1)
    with leases.claim(job.pk) as row:
        run = Run(row)
        row.update(lease_expires=timezone.now() - timedelta(seconds=1))
        runner.run_now(job)
        with pytest.raises(Cancelled):
            run.report(0, 9, checkpoint={"stale": True})
    job.refresh_from_db()
    assert (job.state, job.checkpoint) == ("done", {"next": 1})


def test_frequent_reports_write_rarely_and_estimate_the_time_left(
    monkeypatch, django_assert_num_queries
):
    clock = [100.0]
    monkeypatch.setattr("retrieval.jobs.handlers.time.monotonic", lambda: clock[0])
    with leases.claim(submit(to=1).pk) as row:
        run = Run(row)
        with django_assert_num_queries(1):
            for done in range(100):
                run.report(done, 1900, "Reading")
        clock[0] += 10
        run.report(100, 1900, "Reading")
        assert row.get().progress == "Reading, 100 of 1,900, about 3 min left"


@pytest.mark.django_db(transaction=True)
def test_heartbeat_renews_the_lease_of_a_silent_handler(monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_SECONDS", 0.05)
    with leases.claim(submit(to=1).pk) as row:
        first = row.get().lease_expires
        assert wait_until(lambda: row.get().lease_expires > first)


@pytest.mark.django_db(transaction=True)
def test_foreground_follows_a_job_that_a_worker_took_first(tmp_path):
    job = submit("wait_for", file=str(tmp_path / "go"))
    worker = threading.Thread(target=lambda: (attempt(job.pk), connection.close()))
    worker.start()
    wait_until(lambda: state(job) == "running")
    threading.Timer(0.2, (tmp_path / "go").touch).start()
    assert runner.run_now(job).result["resumed"] is False
    worker.join()


def test_every_chore_names_a_function():
    assert "retrieval.pacs.folders.look" in chores._periods
    assert all(callable(import_string(path)) for path in chores._periods)


def test_a_chore_that_hangs_or_fails_holds_up_no_other(monkeypatch):
    stop, calls = threading.Event(), []

    def call(name, then=lambda: None):
        calls.append(name)
        then()

    table = {
        "hangs": (0.01, lambda: call("hangs", stop.wait)),
        "fails": (0.01, lambda: call("fails", lambda: 1 / 0)),
        "daily": (86_400, lambda: call("daily")),
        "beats": (0.01, lambda: call("beats")),
    }
    monkeypatch.setattr(chores, "_periods", {name: table[name][0] for name in table})
    monkeypatch.setattr(chores, "import_string", lambda name: table[name][1])
    chores.start(stop)
    try:
        wait_until(lambda: {*calls} == {*table} and min(map(calls.count, ["beats", "fails"])) > 2)
    finally:
        stop.set()
    assert calls.count("hangs") == calls.count("daily") == 1
