import os
import signal
import subprocess
import sys

import pytest

from tests.services import Redis, program

SUBMIT = """
import os, signal, sys, django
django.setup()
from irma_web.database import prepare
from retrieval.jobs import runner
from retrieval.jobs.models import Job
prepare()
for number in range(40):
    if number == int(sys.argv[2]):
        os.kill(int(sys.argv[1]), signal.SIGSTOP)
    runner.submit("test-count", {}, title="Test")
print("queued", Job.objects.filter(state="queued").count())
"""


@pytest.mark.faults
@pytest.mark.skipif(not program("redis-server"), reason="Redis is not installed")
@pytest.mark.parametrize("sent_before", [0, 1])
def test_jobs_are_kept_while_redis_is_frozen(tmp_path, sent_before):
    with Redis() as broker:
        settings = {
            "DJANGO_SETTINGS_MODULE": "irma_web.settings",
            "DATABASE_URL": f"sqlite:///{tmp_path}/irma.sqlite3",
            "IRMA_DATA_DIR": str(tmp_path),
            "REDIS_URL": broker.url(),
        }
        command = [sys.executable, "-c", SUBMIT, str(broker.process.pid), str(sent_before)]
        done = subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True, timeout=100
        )
        broker.process.send_signal(signal.SIGCONT)
    assert "queued 40" in done.stdout, done.stderr
    assert "waits until it can" in done.stderr
