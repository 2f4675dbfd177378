"""Turns contexts back into steps, so that the executor can compute their features again."""

from collections.abc import Iterable, Mapping

from features.engine.collect import collect
from features.engine.contexts import ROOT_CONTEXT, Context
from features.engine.methods import Setting, Unavailable, catalogue
from features.engine.network import ROOT
from features.engine.plan import Plan, Scope, Step
from features.engine.types import ARRAY, FIT, TYPES, FeatureType


def type_named(name: str) -> FeatureType:
    """A type whose package was removed is taken for a plain array."""
    catalogue()
    return TYPES.get(name, ARRAY)


def is_fit(context: Context) -> bool:
    return type_named(context.type).is_a(FIT)


def is_per_image(context: Context) -> bool:
    """Whether it has a value for each image, given its fits."""
    own = type_named(context.type).is_a(ARRAY) and context.method != collect.__name__
    return own and all(is_fit(source) or is_per_image(source) for source in context.inputs.values())


def lineage(contexts: Iterable[Context], through_fits: bool = True) -> dict[str, Context]:
    """The contexts and all that they come from, by key, each after its inputs."""
    found: dict[str, Context] = {}

    def visit(context: Context) -> None:
        if context.key not in found:
            if through_fits or not is_fit(context):
                for source in context.inputs.values():
                    visit(source)
            found[context.key] = context

    for context in contexts:
        visit(context)
    return found


def obstacle(context: Context) -> str:
    """Why this context's own method cannot be called as it was, or ""."""
    if context == ROOT_CONTEXT:
        return ""
    method = catalogue().get(context.method)
    if method is None:
        return f"The method {context.method} is no longer installed."
    if method.version != context.version:
        return f"Version {context.version} of {method.name} is gone: this is {method.version}."
    try:
        settings = _settings(context)
        if method.fingerprint and not context.salt.endswith(method.fingerprint(**settings)):
            return f"{method.name} has other weights now."
    except Unavailable as error:
        return str(error)
    return ""


def plan_of(contexts: Mapping[str, Context]) -> Plan:
    """A step, under the given name, for each per-image context that meets no obstacle.

    The contexts include their own inputs up to fits and ROOT, each after its inputs.
    """
    names = {ROOT_CONTEXT.key: ROOT} | {context.key: name for name, context in contexts.items()}
    steps = {
        name: Step(
            name,
            catalogue()[context.method],
            {port: names[source.key] for port, source in context.inputs.items()},
            _settings(context),
            type_named(context.type),
            Scope.IMAGE,
            fitted=False,
            supervised=False,
        )
        for name, context in contexts.items()
        if not is_fit(context) and not obstacle(context)
    }
    return Plan(steps, {})


def _settings(context: Context) -> dict[str, Setting]:
    """A context's parameters, with the added ones that it leaves out."""
    parameters = catalogue()[context.method].parameters.values()
    return {p.name: p.added.former for p in parameters if p.added} | dict(context.settings)
