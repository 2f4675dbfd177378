"""TODO: remove once other apps import these names from their new modules."""

# ruff: noqa: F401
from retrieval.search.queries import Search as Options
from retrieval.search.serializers import SMALLEST_BOX, BoxField, FiniteField, reasons, sides_of
