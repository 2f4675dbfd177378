"""Runs the product as its users do: as processes on a data folder."""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from irma_web.folder import DATABASE

PASSWORD = "lateral-oblique-42"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


class Server:
    """One installation. ``start`` sets ``url`` and, while there is no admin, ``setup_url``."""

    #: A program that the server is started through.
    launcher = ()

    def __init__(self, folder, **environment):
        self.folder = folder
        self.log = folder.with_suffix(".log")
        self.environment = {**os.environ, "IRMA_DATA_DIR": str(folder), **environment}
        self.process = None

    def migrated(self):
        """Gives the new folder its empty tables, which spares its first command the migrations."""
        self.folder.mkdir(mode=0o700)
        (database := self.folder / DATABASE).touch(0o600)
        database.write_bytes(_empty_database())
        return self

    def irma(self, *arguments):
        """Runs a command on the same data folder."""
        command = [sys.executable, "-m", "irma_web", *map(str, arguments)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def start(self, *arguments):
        serve = [sys.executable, "-m", "irma_web", "serve", "--port", "0", *arguments]
        command = [*self.launcher, *serve]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        # The first start on a machine compiles the kernels.
        self.url = wait_until(self._ready_url, seconds=600)
        setup = re.search(r"http\S+/setup/\S+", self.log.read_text())
        self.setup_url = setup and setup[0]

    def _ready_url(self):
        assert self.process.poll() is None, self.log.read_text()
        ready = re.search(r"IRMA is ready at (http\S+)/\n", self.log.read_text())
        return ready and ready[1]

    def set_up_admin(self, page):
        """Follows the set-up link, which leaves ``page`` logged in as ``admin``."""
        page.goto(self.setup_url)
        page.fill("[name=username]", "admin")
        page.fill("[name=password1]", PASSWORD)
        page.fill("[name=password2]", PASSWORD)
        page.get_by_role("button", name="Create admin").click()
        page.wait_for_url(f"{self.url}/")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process:
            self.process.terminate()
            self.process.wait()


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        result = Server(Path(folder)).irma("migrate", "--skip-checks")
        assert result.returncode == 0, result.stderr
        return Path(folder, DATABASE).read_bytes()
