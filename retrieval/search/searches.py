"""TODO: remove once other apps import these names from their new modules."""

from retrieval.search import queries


def Search(search: queries.Search, examples: list[queries.Example]) -> queries.Search:
    return queries.Search(search.collection, search.experiment, search.options, examples=examples)
