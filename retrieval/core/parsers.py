"""Reads bodies, and refuses what JSON and forms can spell but no database can hold."""

import io
import math
import re
from typing import IO, Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db.models import Model
from django.http import QueryDict
from django.utils.datastructures import MultiValueDict
from rest_framework import parsers, serializers
from rest_framework.exceptions import ParseError

DEEPEST = 32
TOO_DEEP = f"The JSON is nested more than {DEEPEST} deep."
_SURROGATE = re.compile("[\ud800-\udfff]")


class JSONParser(parsers.JSONParser):
    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            data = super().parse(stream, media_type, parser_context)
        except RecursionError:
            raise ParseError(TOO_DEEP) from None
        _check(data, DEEPEST)
        return data


def _check(value: Any, levels: int) -> None:
    if isinstance(value, dict | list):
        if not levels:
            raise ParseError(TOO_DEEP)
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(part, levels - 1)
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise ParseError("The JSON holds half of a surrogate pair.")
    elif isinstance(value, float) and not math.isfinite(value):
        raise ParseError("The JSON holds a number that is too large.")


class DicomParser(parsers.BaseParser):
    """Gives a body that is one DICOM file as the form's file ``image``."""

    media_type = "application/dicom"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        data = stream.read(settings.IRMA_MAX_UPLOAD_BYTES + 1)  # Its reader refuses one too many.
        file = UploadedFile(io.BytesIO(data), "image.dcm", self.media_type, len(data))
        return parsers.DataAndFiles(QueryDict(), MultiValueDict({"image": [file]}))


#: For ``extend_schema(request=...)``.
DICOM_BODY = {DicomParser.media_type: {"type": "string", "format": "binary"}}


class NameField(serializers.SlugRelatedField[Model]):
    """A row by its name. DRF's own field would pass a NUL on to PostgreSQL."""

    def to_internal_value(self, data: Any) -> Model:
        return super().to_internal_value(serializers.CharField().run_validation(data))
