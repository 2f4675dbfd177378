"""Contexts: how a feature came to be, the same for every image."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from features.engine.methods import Setting


@dataclass(frozen=True)
class Context:
    """A method, its version, its parameters and the contexts of its inputs."""

    method: str
    type: str
    #: As in the second paper: ``sobel(scale(ROOT, 32x32))``.
    name: str
    version: int = 0
    settings: Mapping[str, Setting] = field(default_factory=dict)
    inputs: Mapping[str, "Context"] = field(default_factory=dict)
    #: What else decides the value: a fit's members and labels, an encoder's weights.
    salt: str = ""

    @cached_property
    def key(self) -> str:
        inputs = {port: context.key for port, context in self.inputs.items()}
        return digest(self.method, self.version, dict(self.settings), inputs, self.salt)


def digest(*parts: object) -> str:
    """A short hash of bytes and of anything that JSON can hold."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        hashed.update(len(data).to_bytes(8) + data)
    return hashed.hexdigest()[:32]


ROOT_CONTEXT = Context("ROOT", "picture", "ROOT")
