"""The short cut for a large file gives what Django's parser gives."""

import base64
import random

import pytest
from django.test import RequestFactory

FILE = random.Random(0).randbytes(2**21) + b"\r\n\r\n--almost\r\n"


def part(content, name="image", filename="a.dcm", more=""):
    named = f'; filename="{filename}"' if filename else ""
    head = f'--mark\r\nContent-Disposition: form-data; name="{name}"{named}\r\n{more}\r\n'
    return head.encode() + content + b"\r\n"


def parsed(body):
    request = RequestFactory().generic("POST", "/", body, "multipart/form-data; boundary=mark")
    files = [
        (name, file.name, file.size, file.content_type, file.read())
        for name, several in request.FILES.lists()
        for file in several
    ]
    return dict(request.POST.lists()), files


FORMS = {
    "one file": part(FILE, more="Content-Type: application/dicom\r\n"),
    "fields around": part(b"1", "a", "") + part(FILE) + part(b"2", "a", "") + part(b"small"),
    "two halves": part(FILE) + part(FILE[::-1]),
    "a field": part(b"x" * (2**20 + 9), "text", ""),
    "base64": part(base64.b64encode(FILE), more="Content-Transfer-Encoding: base64\r\n"),
    "a bare line feed": part(FILE)[:-2] + b"\n",
}


@pytest.mark.parametrize("end", [b"--mark--\r\n", b""])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_is_parsed_as_django_parses_it(form, end, settings):
    ours = parsed(FORMS[form] + end)
    settings.FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
    assert ours == parsed(FORMS[form] + end)
