from typing import Any

from django import template

from features.engine.network import NetworkError
from retrieval.pipeline.experiments import Experiment, current_default
from retrieval.provenance.choices import choices

register = template.Library()


@register.inclusion_tag("provenance/_switch.html", takes_context=True)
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
    offered = choices(collection, experiment or current_default(collection), chosen)
    return {
        "request": request,
        "groups": {
            "This experiment": [choice for choice in offered if choice.current],
            "Other contexts": [choice for choice in offered if not choice.current],
        },
        "chosen": chosen,
        "unknown": chosen and all(choice.key != chosen for choice in offered),
        "kept": [(k, v) for k, values in request.GET.lists() if k != "context" for v in values],
        "searched": isinstance(network, Experiment),
    }
