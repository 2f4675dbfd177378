"""A PostgreSQL and a Redis server of the tests' own, on free ports of the loopback address.

``python -m tests.services COMMAND...`` starts both and runs the tests' command on them.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg
import redis

from tests.scratch import use_memory
from tests.server import wait_until


def program(name):
    """Its path, or None. Debian keeps PostgreSQL's server programs off the search path."""
    return shutil.which(name) or max(
        Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None
    )


class Service:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="irma-service-"))
        self.password = secrets.token_hex(16)
        self.run_as = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self):
        command = list(map(str, self.command()))
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.run_as)
        wait_until(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, f"{command[0]} did not start"

    def crash(self):
        self.process.send_signal(self.crash_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self.folder)


class Postgres(Service):
    # It quits without a checkpoint, and recovers from its log at the next start.
    crash_signal = signal.SIGQUIT

    def __init__(self):
        super().__init__()
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self.folder, "postgres")
            self.run_as["user"] = "postgres"
        options = ["--username=irma", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        command = [program("initdb"), "data", "--encoding=UTF8", "--locale=C.UTF-8", *options]
        subprocess.run(command, check=True, **self.run_as)

    def command(self):
        return [program("postgres"), "-Ddata", "-h127.0.0.1", "-p", self.port, "-k", "", "-F"]

    def url(self, database="postgres"):
        return f"postgres://irma:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"irma_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True


class Redis(Service):
    crash_signal = signal.SIGKILL

    def command(self):
        address = ["--bind", "127.0.0.1", "--port", self.port]
        return [program("redis-server"), *address, "--save", "", "--requirepass", self.password]

    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def answers(self):
        with suppress(redis.ConnectionError), redis.from_url(self.url(), retry=None) as client:
            return client.ping()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the servers are stopped.
    use_memory()
    with Postgres() as database, Redis() as broker:
        urls = {"TEST_DATABASE_URL": database.url(), "TEST_REDIS_URL": broker.url()}
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | urls))
