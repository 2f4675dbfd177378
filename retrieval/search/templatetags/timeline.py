"""Offers a patient's previous film on the pages of a result and of an image."""

from typing import Any

from django import template
from django.utils.http import urlencode

from retrieval.archive.models import Image
from retrieval.search.services import Result
from retrieval.search.timeline import STATED, Timeline, can_state_patient

register = template.Library()


@register.inclusion_tag("search/viewer/_previous.html", takes_context=True)
def previous_film(context: template.RequestContext, subject: Result | Image) -> dict[str, Any]:
    request = context.request
    if isinstance(subject, Image):
        return {"timeline": Timeline.of_image(request, subject), "asked": f"at={subject.pk}"}
    source, result = subject.examples[0][0].source, request.get_full_path()
    timeline = Timeline.of_result(request, subject)
    stated, image = STATED in source.metadata, timeline.current.image
    return {
        "timeline": timeline,
        "result": result,
        # An image's id spares the next page the search.
        "asked": urlencode(({"at": image.pk} if image else {}) | {"result": result}),
        "stated": stated,
        "can_state": can_state_patient(request, source) and (stated or not timeline.has_patient),
    }
