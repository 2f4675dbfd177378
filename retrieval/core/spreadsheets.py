"""CSV downloads in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def csv_response(
    filename: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> StreamingHttpResponse:
    """Streams the rows. The byte-order mark makes Excel read them as UTF-8."""
    response = StreamingHttpResponse(
        chain(["\ufeff"], _lines(chain([header], rows))), content_type="text/csv; charset=utf-8"
    )
    response["Content-Disposition"] = content_disposition_header(True, filename) or "attachment"
    return response


def _lines(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in rows:
        line = io.StringIO()
        # Quoted throughout, so that a spreadsheet that splits at semicolons starts no cell there.
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, row))
        yield line.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and _needs_guard(value) else value


def unguarded(cell: str) -> str:
    """A cell without the apostrophe that a download put before it."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell


def _needs_guard(text: str) -> bool:
    """Text that already starts with apostrophes gets one more, so that it reads back the same."""
    return text.lstrip("'").lstrip().startswith(FORMULA_STARTS)
