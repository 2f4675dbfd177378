"""Connects the quality checks to searches. They load slowly, so only a search imports them."""

from typing import Any

from django.dispatch import receiver

from retrieval.search.signals import command_searching, warnings_wanted


@receiver(warnings_wanted)
def warn(result: Any, **_: Any) -> list[dict[str, str]]:
    from retrieval.review.quality.queries import warnings_for

    return warnings_for(result)


@receiver(command_searching)
def prepare_checks(query: Any, collection: Any, **_: Any) -> None:
    from retrieval.review.quality.queries import prepare_for

    prepare_for(query, collection)
