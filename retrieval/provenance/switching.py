"""The context switch: with ``?context=KEY``, a page's radiographs become their features."""

from collections.abc import Sequence
from functools import partial

from django.http import HttpRequest

from features import showing
from retrieval.archive.models import Image
from retrieval.pipeline.contexts import Stored
from retrieval.provenance.recomputing import per_image_context, task_for

#: What ``showing.thumbnail`` gives, or why there is none.
Thumbnail = tuple[str, bool] | Exception


def thumbnails(request: HttpRequest, key: str, images: Sequence[int]) -> dict[int, Thumbnail]:
    """``showing.thumbnail`` for each of the images that the user may see, or why it has none."""
    context = per_image_context(key, stored := Stored.with_keys([key]))
    task = task_for(request, [context], stored)
    visible = Image.objects.visible_to(request).filter(pk__in=images).values_list("pk", flat=True)
    draw = partial(showing.thumbnail, task.plan, task.targets[0], context)
    batches = task.each(draw, list(visible), isolated=False, chunk=len(images) + 1)
    return {item.image.pk: item.outcome for batch in batches for item in batch}
