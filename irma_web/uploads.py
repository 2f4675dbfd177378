"""How large a request may be, and where its files wait."""

import tempfile
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat

from retrieval.accounts.middleware import Handler, refusal
from retrieval.accounts.roles import Role, has_role

# Room for the other fields of a form and the multipart framing.
FORM_BYTES = 2**16


def limit_size(get_response: Handler) -> Handler:
    """Refuses an oversized request unread. Only admins import, so only they may send archives."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.META.get("CONTENT_LENGTH", "")
        size = int(length) - FORM_BYTES if str(length).isdecimal() else 0
        limit = settings.IRMA_MAX_UPLOAD_BYTES
        if size > limit and has_role(request, Role.ADMIN):
            limit = max(limit, settings.IRMA_MAX_ARCHIVE_BYTES)
        if size > limit:
            return refusal(request, 413, f"The upload is larger than {filesizeformat(limit)}.")
        return get_response(request)

    return middleware


def refuse_nul(get_response: Handler) -> Handler:
    """PostgreSQL cannot compare text that holds a NUL, and nothing here has one in its name."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return refusal(request, 400, "The address holds a NUL character.")
        return get_response(request)

    return middleware


class NamelessFileHandler(FileUploadHandler):
    """Spools a large upload to a file without a name, of which even a crash leaves nothing."""

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        # Django closes `file` with the request, or when the upload breaks off.
        self.file = tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR)  # noqa: SIM115

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.file.write(raw_data)

    def file_complete(self, file_size: int) -> "UploadedFile[Any]":
        self.file.seek(0)
        return UploadedFile(self.file, self.file_name, self.content_type, file_size, self.charset)
