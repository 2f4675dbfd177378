from dataclasses import dataclass, field
from typing import Any

from django import template
from django.core.validators import slug_re
from django.http import Http404
from django.template.base import NodeList, Parser, Token
from django.templatetags.static import static
from django.utils.html import format_html

from features.engine.network import NetworkError
from retrieval.archive.cards import address
from retrieval.pipeline.experiments import Experiment, current_default
from retrieval.workbench.switch import Thumbnail, choices, thumbnails

register = template.Library()


@register.inclusion_tag("workbench/_switch.html", takes_context=True)
def context_switch(
    context: template.Context, collection: Any, network: Any = None
) -> dict[str, Any]:
    """The control. ``network`` is an experiment or a network's dict; without it, the default's."""
    if not context.get("is_developer") or not collection:
        return {}
    request = context["request"]
    try:
        experiment = Experiment.of("", network) if isinstance(network, dict) else network
    except NetworkError:
        experiment = None
    chosen = request.GET.get("context", "")
    offered = choices(request, collection, experiment or current_default(collection), chosen)
    return {
        "request": request,
        "groups": {
            "This experiment": [(c.key, c.name) for c in offered if c.current],
            "Other contexts": [(c.key, c.name) for c in offered if not c.current],
        },
        "chosen": chosen,
        "unknown": chosen and all(choice.key != chosen for choice in offered),
        "kept": [(k, v) for k, values in request.GET.lists() if k != "context" for v in values],
        "searched": isinstance(network, Experiment),
    }


@dataclass
class ContextSwitch:
    """The variable ``switch`` inside ``{% switched %}``, while a context is chosen."""

    key: str
    images: set[int] = field(default_factory=set)
    drawn: dict[int, Thumbnail] | None = None

    def thumbnail(self, image: int) -> str:
        if self.drawn is None:
            self.images.add(image)
            return ""
        outcome = self.drawn.get(image, LookupError("The image is no longer in the archive."))
        if isinstance(outcome, Exception):
            note: tuple[str, object]
            source, note = static("workbench/missing.svg"), ("title", outcome)
        else:
            source, note = outcome[0], ("data-feature", "coarse" if outcome[1] else "fine")
        element = '<img class="thumbnail" src="{}" {}="{}" alt="Image {}">'
        return format_html(element, source, *note, image)


class Switched(template.Node):
    """Renders its content twice: first to learn the images, so that one look-up draws them all."""

    def __init__(self, content: NodeList) -> None:
        self.nodelist = content

    def render(self, context: template.Context) -> str:
        key = context.get("is_developer") and context["request"].GET.get("context", "")
        switch = ContextSwitch(key) if key and slug_re.fullmatch(key) else None
        if switch:
            self._render(context, switch)
            try:
                switch.drawn = thumbnails(context["request"], switch.key, sorted(switch.images))
            except Http404:  # The control says that there is no such context.
                switch = None
        return self._render(context, switch)

    def _render(self, context: template.Context, switch: ContextSwitch | None) -> str:
        with context.push(switch=switch):
            return self.nodelist.render(context)


@register.tag
def switched(parser: Parser, token: Token) -> Switched:
    """Up to ``{% endswitched %}``, thumbnails show the context that the URL names."""
    content = parser.parse(("endswitched",))
    parser.delete_first_token()
    return Switched(content)


@register.simple_tag(takes_context=True)
def thumbnail_link(context: template.Context, image: int) -> str:
    """The page of what a thumbnail shows: the image, or its feature."""
    if switch := context.get("switch"):
        return address(image, "feature", switch.key)
    return address(image, "image")
