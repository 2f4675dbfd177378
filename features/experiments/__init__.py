"""The built-in experiments: one TOML file each."""

import tomllib
from functools import cache
from importlib.resources import files

from features.engine.network import Network


@cache
def experiments() -> dict[str, Network]:
    """Every built-in experiment, by name."""
    found = sorted(files(__name__).iterdir(), key=lambda file: file.name.removesuffix(".toml"))
    return {
        file.name.removesuffix(".toml"): Network(**tomllib.loads(file.read_text("utf-8")))
        for file in found
        if file.name.endswith(".toml")
    }
