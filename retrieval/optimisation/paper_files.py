"""The papers' figures as a page, as one HTML file, as Markdown and as JSON."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from django.http import Http404, HttpResponse
from django.utils.http import content_disposition_header

from features import drawing
from features.descriptors.icons import scale
from features.descriptors.tangents import tangents
from features.imaging import UnreadableImage
from features.views import TRANSFORMS, Panel
from retrieval.archive.decoding import decode_original
from retrieval.evaluation.exports import saved_page
from retrieval.evaluation.trial import Refused
from retrieval.optimisation.models import Reproduction
from retrieval.optimisation.paper_sections import introduction, sections


def overview(study: Reproduction) -> dict[str, Any]:
    """The context of ``_papers.html``."""
    return {
        "study": study,
        "introduction": introduction(study.result),
        "sections": sections(study.result),
        "tangents": _tangent_images(study),
    }


def _tangent_images(study: Reproduction) -> list[Panel]:
    """Drawn anew each time, so that they go with an image that is deleted, held or masked."""
    image = study.collection.images.filter(pk=study.result["tangent_image"], held=False).first()
    if image is None:
        return []
    try:
        icon = scale(decode_original(image).pixels)
    except (UnreadableImage, OSError):
        return []
    return [Panel("icon", icon), *map(Panel, TRANSFORMS, map(drawing.grey, tangents(icon)))]


def html(study: Reproduction) -> str:
    return saved_page("optimisation/standalone.html", overview(study), "optimisation/studies.css")


def markdown(study: Reproduction) -> str:
    def line(cells: Sequence[object]) -> str:
        return f"| {' | '.join(map(str, cells))} |"

    blocks = [f"# {study}", introduction(study.result)]
    for section in sections(study.result):
        rule = ["---", *["---:"] * (len(section.head) - 1)]
        table = "\n".join(map(line, [section.head, rule, *section.rows]))
        blocks += [f"## {section.title}", section.text, table]
    return "\n\n".join(filter(None, blocks)) + "\n"


FILES: dict[str, tuple[str, Callable[[Reproduction], str]]] = {
    "papers.html": ("text/html", html),
    "papers.md": ("text/markdown", markdown),
    "papers.json": ("application/json", lambda study: json.dumps(study.result, indent=1) + "\n"),
}


def download(study: Reproduction, name: str) -> HttpResponse:
    if name not in FILES:
        raise Http404(f"The files are {', '.join(FILES)}.")
    if not study.result:
        raise Refused("Its job has not finished.")
    media, write = FILES[name]
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(write(study), f"{media}; charset=utf-8", headers=headers)
