"""Stand-ins for a PACS: a sender, a DICOMweb server, and a round of the folder's watcher."""

import base64
import io
import json
import threading
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from django.contrib.sessions.models import Session
from django.db import connection
from pydicom import dcmread
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pacs.client import UID
from retrieval.pacs.folders import look
from retrieval.pacs.services import start_search
from tests.features.imaging.files import item

PASSWORD = "hunter-of-ribs"


def associate(receiver, datasets=(), caller="PACS", called="IRMA"):
    entity = AE(caller)
    entity.dimse_timeout = 300
    entity.add_requested_context(Verification)
    for context in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}:
        entity.add_requested_context(*context)
    return entity.associate(*receiver.server_address, ae_title=called)


def send(receiver, *files):
    """The status of each."""
    datasets = [dcmread(io.BytesIO(data)) for data in files]
    association = associate(receiver, datasets)
    try:
        return [association.send_c_store(each).Status for each in datasets]
    finally:
        association.release()


def fetch(server="main", **search):
    return runner.run_now(start_search(None, server, **search))


def watch():
    """The job that one look leads to, if any."""
    look()
    job = Job.objects.filter(key="folders.drop", state="queued").first()
    return job and runner.run_now(job)


LEVELS = dict(zip(["studies", "series", "instances"], UID.values(), strict=True))


def matching(rows, uid, filters):
    """The first row of each study, series or instance that fits, by the rules of C-FIND."""

    def fits(key, wanted, value):
        if not wanted:
            return True
        if key in ("StudyDate", "StudyTime") and "-" in wanted:
            since, until = wanted.split("-")
            return value and since <= value <= (until or "z")
        return fnmatchcase(value, wanted) if "UID" not in key else value in wanted.split("\\")

    found = {}
    for row in rows:
        if all(fits(key, wanted, row.get(key, "")) for key, wanted in filters.items()):
            found.setdefault(row[uid], row)
    return list(found.values())


class Archive(ThreadingHTTPServer):
    """Lists ``files`` as CR, two to a page at most. A number among them is answered as a status.

    By number, ``facts`` has further attributes, and ``cut`` the answers that break off. ``busy``
    has a Retry-After for each of the next requests. No answer is given while ``awake`` is clear.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/dicom-web"
        self.files, self.fetched, self.searches, self.busy = [], [], [], []
        self.password, self.pages, self.filters, self.absent = PASSWORD, True, True, set()
        self.facts, self.cut = {}, {}
        self.asked, self.awake = threading.Event(), threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def rows(self):
        usual = {"PatientName": "Quillfeather^Zebulon", "PatientID": "P", "Modality": "CR"}
        return [
            usual | dict.fromkeys(UID.values(), f"1.2.{number}") | self.facts.get(number, {})
            for number in range(len(self.files))
        ]

    def handle_error(self, *arguments):
        """A client that has given up has closed its connection."""

    def __exit__(self, *error):
        self.awake.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, login = urlsplit(self.path), f"irma:{self.server.password}".encode()
        parts = address.path.removeprefix("/dicom-web/").split("/")
        self.server.asked.set()
        self.server.awake.wait()
        if self.headers["Authorization"] != f"Basic {base64.b64encode(login).decode()}":
            self.answer(401)
        elif self.server.busy:
            self.answer(429, **{"Retry-After": self.server.busy.pop(0)})
        elif parts[0] not in LEVELS or "/".join(parts) in self.server.absent:
            self.answer(404)
        elif len(parts) % 2:
            within = {
                LEVELS[level]: uid for level, uid in zip(parts[::2], parts[1::2], strict=False)
            }
            self.search(LEVELS[parts[-1]], within | dict(parse_qsl(address.query)))
        else:
            self.retrieve(int(address.path.rpartition(".")[2]))

    def search(self, uid, query):
        self.server.searches.append(query)
        filters = {key: text for key, text in query.items() if key[0].isupper()}
        rows = matching(self.server.rows(), uid, filters if self.server.filters else {})
        page = rows[int(query["offset"]) * self.server.pages :][: min(2, int(query["limit"]))]
        found = [item(**row).to_json_dict() for row in page]
        self.answer(200 if found else 204, json.dumps(found).encode() if found else b"")

    def retrieve(self, number):
        self.server.fetched.append(number)
        if isinstance(file := self.server.files[number], int):
            self.answer(file, Location=f"{self.server.url}/elsewhere.0")
        else:
            body = b"--edge\r\nContent-Type: application/dicom\r\n\r\n%b\r\n--edge--" % file
            headers = {"Content-Type": "multipart/related; boundary=edge"}
            if (cut := self.server.cut.get(number)) == "with length":
                headers["Content-Length"] = len(body)
            self.answer(200, body[: len(body) // 2] if cut else body, **headers)

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for header in {"Warning": "299 Quillfeather", **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def traces(text=""):
    """All tables as one text, with the sessions decoded, and ``text`` after them."""
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            for value in (value for row in cursor.fetchall() for value in row):
                raw = isinstance(value, bytes | memoryview)
                text += f" {bytes(value).decode('latin-1') if raw else value}"
    return text + str([session.get_decoded() for session in Session.objects.all()])
