"""Has queries registered to the prototypes that admins picked."""

from typing import Any

from django.dispatch import receiver

from retrieval.pipeline.signals import sharing


@receiver(sharing)
def use_picks(searcher: Any, level: Any, **_: Any) -> dict[str, Any]:
    if not searcher.models[level].plan.by_region:
        return {}
    from retrieval.regions.index import Indexed

    return Indexed(searcher, level).picked_fit()
