"""How large a request may be, and where its files wait."""

import io
import secrets
import tempfile
import time
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler, MemoryFileUploadHandler
from django.http import HttpRequest, HttpResponse
from django.http.multipartparser import MultiPartParser
from django.template.defaultfilters import filesizeformat
from django.urls import resolve

from features import deadline
from retrieval.accounts.middleware import Handler, LoginRequired, is_api, refusal
from retrieval.accounts.roles import Role, has_role

# Room for the other fields of a form and the multipart framing. Anyone may send this much.
FORM_BYTES = 2**16
LARGE_BYTES = 2**20
#: In a request's META: the server has only the headers, and asks whether to receive the body.
ASKING = "irma.asking"
#: The header in which the answer "100 Continue" tells the server how many bytes to accept.
ALLOWANCE = "allowance"


def limit_size(get_response: Handler) -> Handler:
    """Refuses a large request unread, unless its sender may send that much to that address."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.META.get("CONTENT_LENGTH", "")
        size = int(length) if str(length).isdecimal() else 0
        asking = request.META.get(ASKING)
        if size <= FORM_BYTES and not asking:
            return get_response(request)
        view = resolve(request.path_info).func
        limit = _limit(request) if has_role(request, _least_role(view)) else 0
        if size <= limit + FORM_BYTES:
            go_on = HttpResponse(status=100, headers={ALLOWANCE: limit + FORM_BYTES})
            return go_on if asking else get_response(request)
        if limit:
            return refusal(request, 413, f"The upload is larger than {filesizeformat(limit)}.")
        if request.user.is_authenticated:
            raise PermissionDenied
        if not is_api(request):
            return LoginRequired(get_response).handle_no_permission(request, view)
        response = refusal(request, 401, "Authentication credentials were not provided.")
        response["WWW-Authenticate"] = "Token"
        return response

    return middleware


def _limit(request: HttpRequest) -> int:
    """Only admins import, so only they may send archives."""
    archive = settings.IRMA_MAX_ARCHIVE_BYTES if has_role(request, Role.ADMIN) else 0
    return max(settings.IRMA_MAX_UPLOAD_BYTES, archive)


def _least_role(view: Any) -> Role:
    """The role that a page's view, or an API view's permission classes, ask for."""
    guards = [view]
    if hasattr(view, "cls"):
        guards = view.initkwargs.get("permission_classes", view.cls.permission_classes)
    return max(
        (getattr(guard, "role", Role.RADIOLOGIST) for guard in guards), default=Role.RADIOLOGIST
    )


def refuse_nul(get_response: Handler) -> Handler:
    """PostgreSQL cannot compare text that holds a NUL, and nothing here has one in its name."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return refusal(request, 400, "The address holds a NUL character.")
        return get_response(request)

    return middleware


class UntimedUploadHandler(FileUploadHandler):
    """Keeps the time that an upload takes out of the request's deadline."""

    def handle_raw_input(self, *args: Any, **kwargs: Any) -> None:
        self.start = time.monotonic()

    def receive_data_chunk(self, raw_data: bytes, start: int) -> bytes:
        return raw_data

    def file_complete(self, file_size: int) -> None:
        pass

    def upload_complete(self) -> None:
        deadline.postpone(time.monotonic() - self.start)


class LargeFileHandler(FileUploadHandler):
    """Cuts a large file out of its form, because Django's parser would copy it many times over.

    The parser gets the form with a token in the file's place, and so still decides all the rest.
    """

    def handle_raw_input(
        self, input_data: Any, META: Any, content_length: int, boundary: Any, encoding: Any = None
    ) -> Any:
        if not LARGE_BYTES < content_length <= settings.FILE_UPLOAD_MAX_MEMORY_SIZE:
            return None
        began = time.monotonic()
        body = input_data.read()
        deadline.postpone(time.monotonic() - began)

        def parse(form: bytes) -> Any:
            given = META | {"CONTENT_LENGTH": len(form)}
            handlers = [MemoryFileUploadHandler()]
            return MultiPartParser(given, io.BytesIO(form), handlers, encoding).parse()

        mark, middle = b"--" + boundary, len(body) // 2
        start = body.find(b"\r\n\r\n", body.rfind(mark, 0, middle + len(mark))) + 4
        end = body.find(mark, middle) - 2
        if 4 < start < middle < end:
            token = secrets.token_hex().encode()
            fields, files = parse(body[:start] + token + body[end:])
            for file in (file for _, several in files.lists() for file in several):
                if file.file.getvalue() == token:
                    file.file, file.size = io.BytesIO(body[start:end]), end - start
                    return fields, files
        return parse(body)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> bytes:
        return raw_data

    def file_complete(self, file_size: int) -> None:
        pass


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
