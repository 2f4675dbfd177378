"""Refuses what JSON and forms can spell, but no database or answer can hold."""

import math
import re
from typing import IO, Any

from django.db.models import Model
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


class NameField(serializers.SlugRelatedField[Model]):
    """A row by its name. DRF's own field would pass a NUL on to PostgreSQL."""

    def to_internal_value(self, data: Any) -> Model:
        return super().to_internal_value(serializers.CharField().run_validation(data))
