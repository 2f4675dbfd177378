"""An installation of real processes, on either database, as its admin would look into it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psycopg
from django.core.files.base import ContentFile
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from tests.ingest.archives import png
from tests.server import Server, wait_until

SET_UP = """
from retrieval.accounts.models import Token, User
from retrieval.archive.models import Collection
Collection.objects.create(name="default", default_experiment="euclidean")
print(Token.objects.issue(User.objects.create_superuser("admin"), 3))
"""


class Site(Server):
    def set_up(self):
        self.token = self.shell(SET_UP)
        return self

    def shell(self, program):
        result = self.irma("shell", "--no-imports", "-c", program)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def result(self, *arguments):
        """The JSON of a command that must succeed."""
        result = self.irma(*arguments, "--json")
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout)

    def spawn(self, *arguments):
        command = [sys.executable, "-m", "irma_web", *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE)

    def rows(self, query):
        if url := self.environment["DATABASE_URL"]:
            database = psycopg.connect(url)
        else:
            database = sqlite3.connect(self.folder / "irma.sqlite3", timeout=30)
        with closing(database):
            return database.execute(query).fetchall()

    def count(self, table):
        return self.rows(f"SELECT count(*) FROM {table}")[0][0]

    def images(self):
        return set(self.rows("SELECT id, checksum FROM archive_image"))

    def ask(self, path, fields=None, content_type=MULTIPART_CONTENT):
        """The status and text of a GET, or of a POST of these fields."""
        if content_type == MULTIPART_CONTENT:
            body = fields and encode_multipart(BOUNDARY, fields)
        else:
            body = json.dumps(fields).encode()
        headers = {"Authorization": f"Token {self.token}", "Content-Type": content_type}
        try:
            response = urlopen(Request(self.url + path, body, headers), timeout=120)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def query(self, data=None):
        return self.ask("/api/v1/queries/", {"image": ContentFile(data or png(10**6), "query")})

    def neighbours(self):
        status, text = self.query()
        assert status == 200, text
        return json.loads(text)["neighbours"]

    def begin_import(self, folder):
        status, text = self.ask("/api/v1/imports/", {"folder": str(folder)})
        assert status == 202, text
        return json.loads(text)["job"]["id"]

    def finished(self, job):
        ended = f"SELECT state, error FROM jobs_job WHERE id = {job} AND ended IS NOT NULL"
        return wait_until(lambda: self.rows(ended), seconds=240)[0]

    def kill_worker(self):
        os.kill(wait_until(self._worker), signal.SIGKILL)

    def _worker(self):
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(OSError):
                for child in children.read_text().split():
                    if b"--supervised" in Path(f"/proc/{child}/cmdline").read_bytes():
                        return int(child)
        return None

    def kill_server(self):
        """With its worker, as in a power cut, and then starts it again."""
        worker = wait_until(self._worker)
        self.process.kill()
        os.kill(worker, signal.SIGKILL)
        self.process.wait()
        self.start()

    def assert_whole(self, count, acknowledged=frozenset()):
        """Every image is there once, under the id that it had, and there is nothing to repair."""
        images = self.images()
        assert len(images) == len({checksum for _, checksum in images}) == count
        assert acknowledged <= images
        assert self.count("archive_label WHERE source = 'imported'") == count
        assert self.result("verify_archive")["findings"] == []
