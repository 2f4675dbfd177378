"""What the checks read of each image. All but the patches are features of ``best`` too."""

from functools import cache

from features.encoder.registry import DEFAULT
from features.engine.network import ROOT, Network, Node
from features.engine.plan import Plan

FILM, ICON, ASPECT, TOKENS, PATCHES = "film", "stretched", "aspect", "tokens", "patches"
STORED = ICON, ASPECT, TOKENS, PATCHES


@cache
def quality_plan(encoder: str | None = DEFAULT) -> Plan:
    """Without an encoder it has only the icon and the aspect ratio, which find duplicates."""
    nodes: dict[str, Node] = {
        FILM: {"method": "trim", "picture": ROOT},
        "icon": {"method": "scale", "picture": FILM, "size": 32},
        ICON: {"method": "stretch", "picture": "icon"},
        ASPECT: {"method": "aspect", "picture": FILM},
    }
    if encoder is not None:
        nodes[TOKENS] = {"method": "encode", "picture": FILM, "encoder": encoder}
        nodes[PATCHES] = {"method": "packed_patches", "picture": FILM, "encoder": encoder}
    return Plan.upto(Network(nodes, {}), nodes)
