"""What an XML file of a network or an experiment holds."""

from dataclasses import dataclass, field

from features.engine.checks import Layout
from features.engine.methods import Setting
from features.engine.network import Network

FORMAT = "1"


@dataclass(frozen=True)
class Document:
    """A named network. With ``settings``, even empty ones, it is an experiment."""

    name: str
    network: Network
    layout: Layout = field(default_factory=dict)
    settings: dict[str, Setting] | None = None
    description: str = ""
