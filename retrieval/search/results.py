"""TODO: remove once other apps import these names from their new modules."""

# ruff: noqa: F401
from retrieval.search.pages import result_at
from retrieval.search.queries import stored
