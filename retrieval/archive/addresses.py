"""The addresses of the things in a list."""

from functools import lru_cache

from django.urls import reverse

_MARK = 9876543210


def address(pk: int, name: str, *rest: str) -> str:
    """``reverse`` for a URL that starts with an id, at a tenth of the cost. Grids need hundreds."""
    before, after = _around(name, *rest)
    return f"{before}{pk:d}{after}"


@lru_cache(maxsize=256)
def _around(name: str, *rest: str) -> tuple[str, str]:
    before, _, after = reverse(name, args=[_MARK, *rest]).partition(str(_MARK))
    return before, after
