"""Stand-ins for a PACS: a sender, a DICOMweb server, and a round of the folder's watcher."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from pydicom import dcmread
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from retrieval.jobs import runner
from retrieval.jobs.models import Job
from retrieval.pacs.folders import look
from retrieval.pacs.services import start_search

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


class Archive(HTTPServer):
    """Lists ``files`` as CR, two to a page at most. A number among them is answered as a status.

    By number, ``patients`` has the ids that a search gives, and ``cut`` the answers that break off.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/dicom-web"
        self.files, self.fetched, self.searches = [], [], []
        self.password, self.pages = PASSWORD, True
        self.patients, self.cut = {}, {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, login = urlsplit(self.path), f"irma:{self.server.password}".encode()
        if self.headers["Authorization"] != f"Basic {base64.b64encode(login).decode()}":
            self.answer(401)
        elif address.path == "/dicom-web/instances":
            self.search(dict(parse_qsl(address.query)))
        elif address.path == "/dicom-web/series":
            self.answer(404)
        else:
            self.retrieve(int(address.path.rpartition(".")[2]))

    def search(self, query):
        if "Modality" in query:
            self.server.searches.append(query)
        numbers = range(len(self.server.files) if query.get("Modality", "CR") == "CR" else 0)
        page = numbers[int(query.get("offset", 0)) * self.server.pages :][:2]
        tags = "0020000D", "0020000E", "00080018"
        name = {"00100010": {"vr": "PN", "Value": [{"Alphabetic": "Quillfeather^Zebulon"}]}}
        found = [name | {t: {"vr": "UI", "Value": [f"1.2.{n}"]} for t in tags} for n in page]
        for number, match in zip(page, found, strict=True):
            match["00100020"] = {"vr": "LO", "Value": [self.server.patients.get(number, "P")]}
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
